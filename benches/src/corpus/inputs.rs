//! The programs in the corpus, and how each becomes LLVM bitcode.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use mirecs_tests::{Flavour, run};
use serde::Deserialize;

use super::Cache;

/// One module of the corpus.
pub struct Input {
    /// Its name in paths, tables and on the command line.
    pub name: &'static str,
    source: Source,
}

enum Source {
    /// One C file, relative to a folder.
    C(Folder, &'static str),
    /// Every C file in a folder, compiled with these options and linked into one module.
    LinkedC(Folder, &'static [&'static str]),
    /// A C++ file of this repository.
    Cpp { text: &'static str },
    /// A Rust library with no dependencies.
    Rust(Folder),
    /// One function of another input.
    Function(&'static Input, &'static str),
}

/// A folder inside one of the crates that benches/corpus/sources.toml pins.
#[derive(Clone, Copy)]
struct Folder {
    package: &'static str,
    path: &'static str,
}

const LUA: Folder = Folder { package: "lua-src", path: "lua-5.4.9" };
const ZSTD: Folder = Folder { package: "zstd-sys", path: "zstd/lib" };
const REGEX_SYNTAX: Folder = Folder { package: "regex-syntax", path: "." };
const SQLITE: Input = Input {
    name: "sqlite",
    source: Source::C(Folder { package: "libsqlite3-sys", path: "sqlite3" }, "sqlite3.c"),
};

/// Lua with no addresses of blocks in its data, so that its functions can be in an object of their own.
pub static LUA_WITH_SWITCH: Input =
    Input { name: "lua_with_switch", source: Source::LinkedC(LUA, &["-DLUA_USE_JUMPTABLE=0"]) };

/// Every input, the quickest to build first.
pub static INPUTS: [Input; 10] = [
    Input { name: "lvm", source: Source::C(LUA, "lvm.c") },
    Input { name: "huf_compress", source: Source::C(ZSTD, "compress/huf_compress.c") },
    Input {
        name: "zstd_decompress_block",
        source: Source::C(ZSTD, "decompress/zstd_decompress_block.c"),
    },
    Input { name: "zstd_compress", source: Source::C(ZSTD, "compress/zstd_compress.c") },
    Input { name: "zstd_lazy", source: Source::C(ZSTD, "compress/zstd_lazy.c") },
    Input {
        name: "word_index",
        source: Source::Cpp { text: include_str!("../../corpus/word_index.cpp") },
    },
    Input { name: "lua", source: Source::LinkedC(LUA, &[]) },
    Input { name: "regex_syntax", source: Source::Rust(REGEX_SYNTAX) },
    Input { name: "vdbe", source: Source::Function(&SQLITE, "sqlite3VdbeExec") },
    SQLITE,
];

impl Input {
    /// Whether it is built for `flavour`. Rust would need a second standard library for AArch64.
    pub fn supports(&self, flavour: Flavour) -> bool {
        flavour == Flavour::X86 || !matches!(self.source, Source::Rust(_))
    }

    /// Whether it is so large that llc's quadratic parsing needs more care than llc-ready takes.
    pub fn is_huge(&self) -> bool {
        self.name == SQLITE.name
    }

    /// Whether its code has landing pads.
    pub(super) fn unwinds(&self) -> bool {
        matches!(self.source, Source::Cpp { .. } | Source::Rust(_))
    }

    /// Returns the path of its bitcode, made if need be.
    pub(super) fn bitcode(&self, cache: &Cache, flavour: Flavour) -> Result<PathBuf> {
        // The two AArch64 flavours part only in llc.
        let flavour = if flavour == Flavour::A64Ir { Flavour::A64 } else { flavour };
        let stem = format!("bitcode/{flavour}/{}", self.name);
        let name = format!("{stem}.bc");
        match self.source {
            Source::C(folder, file) => {
                compile(cache, &name, flavour, &folder.fetch(cache)?, Path::new(file), &[])
            }
            Source::LinkedC(folder, options) => {
                let folder = folder.fetch(cache)?;
                let mut parts = Vec::new();
                for file in c_files(&folder)? {
                    let part = format!("{stem}/{}", file.with_extension("bc").display());
                    parts.push(compile(cache, &part, flavour, &folder, &file, options)?);
                }
                cache.make(&name, &parts, |output| {
                    let mut link = Command::new("llvm-link-22");
                    link.args(&parts).arg("-o").arg(output);
                    link
                })
            }
            Source::Cpp { text } => {
                let file = format!("{}.cpp", self.name);
                let mut folder = cache.store(&format!("sources/{file}"), text)?;
                folder.pop();
                compile(cache, &name, flavour, &folder, Path::new(&file), &[])
            }
            Source::Rust(folder) => {
                let folder = folder.fetch(cache)?;
                cache.make(&name, &[folder.join("src/lib.rs")], |output| {
                    rustc_to_bitcode(self.name, &folder, output)
                })
            }
            Source::Function(whole, function) => {
                let whole = whole.bitcode(cache, flavour)?;
                cache.make(&name, &[&whole], |output| {
                    let mut extract = Command::new("llvm-extract-22");
                    extract.arg(format!("-func={function}")).arg(&whole).arg("-o").arg(output);
                    extract
                })
            }
        }
    }
}

impl Folder {
    /// Has cargo download the crate if need be, and returns where the folder is.
    fn fetch(self, cache: &Cache) -> Result<PathBuf> {
        #[derive(Deserialize)]
        struct Metadata {
            packages: Vec<Package>,
        }
        #[derive(Deserialize)]
        struct Package {
            name: String,
            manifest_path: PathBuf,
        }

        let manifest =
            cache.store("sources/Cargo.toml", include_str!("../../corpus/sources.toml"))?;
        let metadata = run(Command::new(env!("CARGO"))
            .args(["metadata", "--format-version=1", "--manifest-path"])
            .arg(manifest))?;
        let Metadata { packages } = serde_json::from_str(&metadata)?;
        let package = packages.iter().find(|package| package.name == self.package);
        let package = package.with_context(|| format!("sources.toml lacks {}", self.package))?;
        Ok(package.manifest_path.with_file_name(self.path).canonicalize()?)
    }
}

/// Compiles `file` from inside `folder`, so that the debug information holds a relative path.
fn compile(
    cache: &Cache,
    name: &str,
    flavour: Flavour,
    folder: &Path,
    file: &Path,
    options: &[&str],
) -> Result<PathBuf> {
    cache.make(name, &[folder.join(file)], |output| {
        let mut clang = flavour.clang_to_bitcode(file, output);
        clang.args(options).current_dir(folder);
        clang
    })
}

fn rustc_to_bitcode(crate_name: &str, folder: &Path, output: &Path) -> Command {
    let mut rustc = Command::new("rustc");
    rustc.current_dir(folder).args(["src/lib.rs", "--crate-type=lib", "--crate-name", crate_name]);
    rustc.args(["--edition=2021", r#"--cfg=feature="std""#, "--cap-lints=allow"]);
    rustc.args(["--target=x86_64-unknown-linux-gnu", "-O", "-g", "-Ccodegen-units=1"]);
    rustc.arg(format!("--remap-path-prefix={}=.", folder.display()));
    rustc.args(["--emit=llvm-bc", "-o"]).arg(output);
    rustc
}

/// The names of the C files in `folder`, sorted.
fn c_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        files.push(PathBuf::from(entry?.file_name()));
    }
    files.retain(|file| file.extension().is_some_and(|extension| extension == "c"));
    files.sort();
    Ok(files)
}
