//! Writes tables to `OUT_DIR`, and gives the Rust that includes them.

use crate::names::Names;
use crate::rows::{ABSENT, Span};
use bytemuck::NoUninit;
use std::path::PathBuf;

/// One target's folder of generated files.
pub struct Output(PathBuf);

impl Output {
    pub fn new(folder: &str) -> Self {
        let path = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it")).join(folder);
        std::fs::create_dir_all(&path).expect("OUT_DIR is writable");
        Self(path)
    }

    pub fn write(&self, name: &str, bytes: &[u8]) {
        std::fs::write(self.0.join(name), bytes).expect("OUT_DIR is writable");
    }

    /// An expression for a static slice of `rows`.
    pub fn slice<T: NoUninit>(&self, file: &str, rows: &[T]) -> String {
        self.write(file, bytemuck::cast_slice(rows));
        format!("&bytemuck::must_cast::<_, [_; {}]>(*include_bytes!({file:?}))", rows.len())
    }

    /// A struct field that holds `rows`.
    pub fn table<T: NoUninit>(&self, field: &str, rows: &[T]) -> String {
        format!("{field}: {},\n", self.slice(field, rows))
    }

    /// A struct field that holds a `Names` table.
    pub fn names<'a>(&self, field: &str, names: impl Iterator<Item = &'a str>) -> String {
        let names: Vec<&str> = names.collect();
        let text = names.concat();
        let mut bounds = vec![0];
        let mut slots = vec![ABSENT; (names.len() * 2).next_power_of_two()];
        for (id, name) in names.iter().enumerate() {
            bounds.push(bounds[id] + name.len() as u32);
            let slot = Names { text: &text, bounds: &bounds, slots: &slots }.slot(name.as_bytes());
            assert_eq!(slots[slot], ABSENT, "'{name}' occurs twice");
            slots[slot] = id as u16;
        }
        self.write(field, text.as_bytes());
        format!(
            "{field}: Names {{ text: include_str!({field:?}), bounds: {}, slots: {} }},\n",
            self.slice(&format!("{field}.bounds"), &bounds),
            self.slice(&format!("{field}.slots"), &slots),
        )
    }
}

/// Appends `items` to a pool and says where they are.
pub fn append<T>(pool: &mut Vec<T>, items: impl IntoIterator<Item = T>) -> Span {
    let start = pool.len();
    pool.extend(items);
    Span { start: start as u32, len: (pool.len() - start) as u32 }
}
