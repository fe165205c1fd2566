//! Joining functions into one ELF file.

mod elf;
mod image;
mod lines;
mod relocatable;
mod shared;
mod tables;
mod unit;

pub use elf::{Binding, Linkage, Visibility};
pub use image::{Image, ImageWriter};
pub use relocatable::ObjectWriter;
