//! How much of their scopes an object's variable locations cover.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde::Deserialize;

use crate::run;

/// Bytes of code, summed over all variables, as `llvm-dwarfdump --statistics` counts them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub struct Coverage {
    /// Bytes in the variable's scope.
    #[serde(rename = "sum_all_variables(#bytes in parent scope)")]
    pub scope: u64,
    /// Of those, the bytes at which it has a location.
    #[serde(rename = "sum_all_variables(#bytes in parent scope covered by DW_AT_location)")]
    pub covered: u64,
    /// The bytes at which that location is an entry value.
    #[serde(rename = "sum_all_variables(#bytes in parent scope covered by DW_OP_entry_value)")]
    pub entry_values: u64,
}

/// llvm-dwarfdump, set to print the JSON that a [`Coverage`] is read from.
pub fn statistics(object: &Path) -> Command {
    let mut dwarfdump = Command::new("llvm-dwarfdump-22");
    dwarfdump.arg("--statistics").arg(object);
    dwarfdump
}

/// Measures the coverage of `object`.
pub fn coverage(object: &Path) -> Result<Coverage> {
    Ok(serde_json::from_str(&run(&mut statistics(object))?)?)
}
