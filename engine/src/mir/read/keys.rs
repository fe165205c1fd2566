//! The keys of a function's document: finding them in any order, and keeping those that no pass uses.

use std::borrow::Cow;

use super::yaml::Yaml;
use crate::ir::Function;
use crate::mir::error::{Parsed, fail};

/// What becomes of a key.
#[derive(Clone, Copy)]
pub(super) enum Use {
    /// It is parsed into the function's tables.
    Parsed,
    /// Its text is kept, unless it is this default.
    Kept(&'static str),
}

const PARSED: Use = Use::Parsed;
const KEPT: Use = Use::Kept("");
const SWITCH: Use = Use::Kept("false");
const NUMBER: Use = Use::Kept("0");
const LIST: Use = Use::Kept("[]");

/// The keys of one mapping, in the order that llc prints them.
type Schema<const N: usize> = [(&'static str, Use); N];

#[rustfmt::skip]
pub(super) const FUNCTION: &Schema<37> = &[
    ("name", PARSED), ("alignment", KEPT), ("exposesReturnsTwice", PARSED), ("legalized", SWITCH),
    ("regBankSelected", SWITCH), ("selected", SWITCH), ("failedISel", SWITCH),
    ("tracksRegLiveness", PARSED), ("hasWinCFI", SWITCH), ("noPhis", PARSED), ("isSSA", PARSED),
    ("noVRegs", PARSED), ("hasFakeUses", SWITCH), ("callsEHReturn", SWITCH),
    ("callsUnwindInit", SWITCH), ("hasEHContTarget", SWITCH), ("hasEHScopes", SWITCH),
    ("hasEHFunclets", SWITCH), ("isOutlined", SWITCH), ("debugInstrRef", PARSED),
    ("failsVerification", SWITCH), ("tracksDebugUserValues", SWITCH), ("registers", PARSED),
    ("liveins", PARSED), ("calleeSavedRegisters", KEPT), ("frameInfo", PARSED),
    ("fixedStack", PARSED), ("stack", PARSED), ("entry_values", LIST), ("callSites", PARSED),
    ("debugValueSubstitutions", PARSED), ("constants", PARSED), ("machineFunctionInfo", KEPT),
    ("jumpTable", PARSED), ("machineMetadataNodes", LIST), ("calledGlobals", PARSED),
    ("body", PARSED),
];

#[rustfmt::skip]
pub(super) const FRAME: &Schema<21> = &[
    ("isFrameAddressTaken", SWITCH), ("isReturnAddressTaken", SWITCH), ("hasStackMap", SWITCH),
    ("hasPatchPoint", SWITCH), ("stackSize", PARSED), ("offsetAdjustment", NUMBER),
    ("maxAlignment", NUMBER), ("adjustsStack", SWITCH), ("hasCalls", SWITCH),
    ("stackProtector", PARSED), ("functionContext", PARSED),
    ("maxCallFrameSize", Use::Kept("4294967295")), ("cvBytesOfCalleeSavedRegisters", NUMBER),
    ("hasOpaqueSPAdjustment", SWITCH), ("hasVAStart", SWITCH), ("hasMustTailInVarArgFunc", SWITCH),
    ("hasTailCall", SWITCH), ("isCalleeSavedInfoValid", PARSED), ("localFrameSize", NUMBER),
    ("savePoint", PARSED), ("restorePoint", PARSED),
];

/// Where the value of each key of a mapping is.
pub(super) struct Keys<'a, const N: usize> {
    schema: &'static Schema<N>,
    values: [Option<(Yaml<'a>, &'a str)>; N],
}

impl<'a, const N: usize> Keys<'a, N> {
    /// Finds the values without parsing them.
    pub fn find(schema: &'static Schema<N>, yaml: &mut Yaml<'a>) -> Parsed<Self> {
        let (mut values, mut next) = ([None; N], 0);
        yaml.mapping(|yaml, key| {
            let start = yaml.cursor.at.saturating_sub(key.len() + 1);
            let Some(index) = (next..N).chain(0..next).find(|&index| schema[index].0 == key) else {
                return Ok(false);
            };
            if values[index].is_some() {
                return fail(start, format_args!("the key '{key}' is given twice"));
            }
            values[index] = Some((*yaml, yaml.skip()?));
            next = index + 1;
            Ok(true)
        })?;
        Ok(Self { schema, values })
    }

    /// The value of a key, if it is given. The cursor's text ends where the value does.
    #[inline(always)]
    pub fn get(&self, key: &str) -> Option<Yaml<'a>> {
        let index = self.schema.iter().position(|(known, _)| *known == key);
        let (mut yaml, text) = self.values[index.expect("the key is in the schema")]?;
        yaml.cursor = yaml.cursor.within(yaml.cursor.at, yaml.cursor.at + text.len());
        Some(yaml)
    }

    /// Reads the value of a key, if it is given.
    #[inline(always)]
    pub fn read<T>(
        &self,
        key: &str,
        read: impl FnOnce(&mut Yaml<'a>) -> Parsed<T>,
    ) -> Parsed<Option<T>> {
        let Some(mut yaml) = self.get(key) else { return Ok(None) };
        let value = read(&mut yaml)?;
        yaml.skip_space();
        if yaml.cursor.is_done() {
            Ok(Some(value))
        } else {
            fail(yaml.cursor.at, "unexpected text")
        }
    }

    /// Appends the entries that no pass uses, in llc's order and without comments.
    pub fn keep(&self, indent: &str, out: &mut String) {
        for (&(key, usage), value) in self.schema.iter().zip(&self.values) {
            let (Use::Kept(default), Some((_, text))) = (usage, value) else { continue };
            if without_comment(text.trim_ascii_start()) == default {
                continue;
            }
            out.extend([indent, key, ":"]);
            for (index, line) in text.split('\n').map(without_comment).enumerate() {
                if index == 0 || !line.is_empty() {
                    out.extend([line, "\n"]);
                }
            }
        }
    }
}

/// A single line without its comment and final blanks. One with quotes before a `#` keeps it.
fn without_comment(line: &str) -> &str {
    let comment = line.bytes().position(|byte| matches!(byte, b'#' | b'\'' | b'"' | b'\n'));
    let is_comment = |&at: &usize| line[at..].starts_with('#') && !line[at..].contains('\n');
    line[..comment.filter(is_comment).unwrap_or(line.len())].trim_ascii_end()
}

/// The value of `name:`, found with as little reading as can be.
pub(super) fn function_name(mut document: Yaml<'_>) -> Option<Cow<'_, str>> {
    let mut name = None;
    // Failing is the way to stop early.
    let _ = document.mapping(|yaml, key| {
        if key != "name" {
            return yaml.skip().map(|_| true);
        }
        name = Some(yaml.string()?);
        Ok(false)
    });
    name
}

/// The value of a key that the IR does not model, such as `alignment`, `failsVerification`, or
/// `maxAlignment` of `frameInfo`, if it fits on one line. A key at its default may be absent.
pub fn setting<'a>(function: &'a Function, key: &str) -> Option<&'a str> {
    let mut lines = function.kept.keys.lines().chain(function.kept.frame_keys.lines());
    lines.find_map(|line| Some(line.trim_start().strip_prefix(key)?.strip_prefix(':')?.trim()))
}
