//! The reader. `cursor` and `yaml` know the lexical rules, `module`, `metadata` and `facts` read the
//! file's head, and the rest parse one function.

mod blocks;
mod cursor;
mod emitted;
mod expression;
mod facts;
mod frame;
mod function;
mod handlers;
mod instruction;
mod keys;
mod memory;
mod metadata;
mod module;
mod operand;
mod records;
mod register;
mod source;
mod version;
mod yaml;

pub(super) use cursor::unquote;
pub use emitted::{append_constant, jump_table_kind, unquoted_name};
pub use facts::IrAttributes;
pub use function::Parser;
pub use handlers::{Clause, Handlers, LandingPad};
pub use keys::setting;
pub use module::Module;
