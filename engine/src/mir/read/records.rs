//! The keys that hold records: constants, jump tables, call sites, called globals and substitutions.

use std::fmt::Write;

use super::function::Reader;
use super::version;
use super::yaml::Yaml;
use crate::debug::{IdentityError, Substitution, ValueRef};
use crate::ir::{ArgumentRegister, Block, CalledGlobal, Constant, Inst, JumpTable, Str};
use crate::mir::error::{Parsed, fail};

impl<'a> Reader<'a, '_> {
    pub fn constants(&mut self, yaml: &mut Yaml<'a>) -> Parsed {
        yaml.sequence(|yaml| {
            let (start, mut id, mut constant) = (yaml.cursor.at, None, Constant::default());
            yaml.mapping(|yaml, key| {
                match key {
                    "id" => id = Some(yaml.unsigned()?),
                    "value" => constant.value = self.intern(&yaml.string()?),
                    "alignment" => constant.alignment = yaml.unsigned()?,
                    "isTargetSpecific" if yaml.boolean()? => {
                        return fail(start, "neither target has constants of its own kind");
                    }
                    "isTargetSpecific" => {}
                    _ => return Ok(false),
                }
                Ok(true)
            })?;
            let constants = &mut self.function.constants;
            if !id.is_some_and(|id| self.scratch.constants.insert(id, constants.len())) {
                return fail(start, "a constant needs an 'id' of its own");
            }
            constants.push(constant);
            Ok(())
        })
    }

    pub fn jump_tables(&mut self, yaml: &mut Yaml<'a>) -> Parsed {
        yaml.mapping(|yaml, key| {
            match key {
                "kind" => {
                    let kind = yaml.parse(|cursor| Ok(cursor.name()))?;
                    self.function.kept.jump_table_kind = self.intern(kind);
                }
                "entries" => yaml.sequence(|yaml| self.jump_table(yaml))?,
                _ => return Ok(false),
            }
            Ok(true)
        })
    }

    fn jump_table(&mut self, yaml: &mut Yaml<'a>) -> Parsed {
        let (start, mut id) = (yaml.cursor.at, None);
        let mut blocks = self.scratch.spare_tables.pop().unwrap_or_default();
        blocks.clear();
        yaml.mapping(|yaml, key| {
            match key {
                "id" => id = Some(yaml.unsigned()?),
                "blocks" => yaml.sequence(|yaml| {
                    yaml.parse(|cursor| self.block_reference(cursor)).map(|to| blocks.push(to))
                })?,
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        let tables = &mut self.function.jump_tables;
        if !id.is_some_and(|id| self.scratch.jump_tables.insert(id, tables.len())) {
            return fail(start, "a jump table needs an 'id' of its own");
        }
        tables.push(JumpTable { blocks });
        Ok(())
    }

    /// Reads an entry that names an instruction by `bb:` and `offset:`, giving other keys to `other`.
    fn entry_for_inst(
        &mut self,
        yaml: &mut Yaml<'a>,
        mut other: impl FnMut(&mut Self, &mut Yaml<'a>, &str) -> Parsed<bool>,
    ) -> Parsed<Inst> {
        let (start, mut number, mut offset) = (yaml.cursor.at, None, None);
        yaml.mapping(|yaml, key| {
            match key {
                "bb" => number = Some(yaml.unsigned()?),
                "offset" => offset = Some(yaml.unsigned()?),
                _ => return other(self, yaml, key),
            }
            Ok(true)
        })?;
        let (Some(number), Some(offset)) = (number, offset) else {
            return fail(start, "the entry needs a 'bb' and an 'offset'");
        };
        let rows = self.scratch.blocks.get(number).map(|row| self.function.inst_range(Block(row)));
        match rows.and_then(|mut rows| rows.nth(offset)) {
            Some(row) => Ok(Inst(row as u32)),
            None => fail(start, format_args!("bb.{number} has no instruction at offset {offset}")),
        }
    }

    pub fn call_sites(&mut self, yaml: &mut Yaml<'a>) -> Parsed {
        yaml.sequence(|yaml| {
            self.scratch.arguments.clear();
            self.scratch.text.clear();
            let inst = self.entry_for_inst(yaml, |reader, yaml, key| {
                match key {
                    "fwdArgRegs" => yaml.sequence(|yaml| reader.argument_register(yaml))?,
                    "calleeTypeIds" => yaml.sequence(|yaml| {
                        let _ = write!(reader.scratch.text, ", {}", yaml.unsigned::<u64>()?);
                        Ok(())
                    })?,
                    _ => return Ok(false),
                }
                Ok(true)
            })?;
            let (function, types) =
                (&mut *self.function, self.scratch.text.trim_start_matches(", "));
            let mut row = function.row(inst);
            function.set_call_site(&mut row, &self.scratch.arguments);
            function.annotate(&mut row).callee_types = function.strings.intern(types);
            function.set_row(inst, row);
            Ok(())
        })
    }

    fn argument_register(&mut self, yaml: &mut Yaml<'a>) -> Parsed {
        let (start, mut argument, mut reg) = (yaml.cursor.at, None, None);
        yaml.mapping(|yaml, key| {
            match key {
                "arg" => argument = Some(yaml.unsigned()?),
                "reg" => reg = Some(yaml.parse(|cursor| self.physical_register(cursor))?),
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        let (Some(argument), Some(reg)) = (argument, reg) else {
            return fail(start, "the entry needs an 'arg' and a 'reg'");
        };
        self.scratch.arguments.push(ArgumentRegister { argument, reg });
        Ok(())
    }

    pub fn called_globals(&mut self, yaml: &mut Yaml<'a>) -> Parsed {
        yaml.sequence(|yaml| {
            let mut global = CalledGlobal { callee: Str::EMPTY, flags: 0 };
            let inst = self.entry_for_inst(yaml, |reader, yaml, key| {
                match key {
                    "callee" => global.callee = reader.intern(&yaml.string()?),
                    "flags" => global.flags = yaml.unsigned()?,
                    _ => return Ok(false),
                }
                Ok(true)
            })?;
            let mut row = self.function.row(inst);
            self.function.annotate(&mut row).called_global = Some(global);
            self.function.set_row(inst, row);
            Ok(())
        })
    }

    /// `is_old` says that subregister indices are not numbered as in LLVM 22.
    pub fn substitutions(&mut self, yaml: &mut Yaml<'a>, is_old: bool) -> Parsed {
        const KEYS: [&str; 5] = ["srcinst", "srcop", "dstinst", "dstop", "subreg"];
        yaml.sequence(|yaml| {
            let (start, mut values) = (yaml.cursor.at, [None; 5]);
            yaml.mapping(|yaml, key| match KEYS.iter().position(|&known| known == key) {
                Some(index) => {
                    yaml.unsigned().map(|value| values[index] = Some(value)).map(|()| true)
                }
                None => Ok(false),
            })?;
            let [Some(source), Some(source_operand), Some(target), Some(operand), Some(subreg)] =
                values
            else {
                return fail(start, format_args!("a substitution needs {}", KEYS.join(", ")));
            };
            if is_old && subreg != 0 {
                return version::refuse_subregister(start);
            }
            let (from, to) =
                (ValueRef::new(source, source_operand), ValueRef::new(target, operand));
            self.function.substitute(Substitution { from, to, subreg }).or_else(|error| {
                let rule = match error {
                    IdentityError::ZeroNumber => "zero",
                    IdentityError::SelfReference(_) => "self",
                    IdentityError::SecondTarget(_) => "second-target",
                    IdentityError::Cycle(_) => "cycle",
                    _ => return fail(start, error),
                };
                fail(start, format_args!("{error} [substitution-{rule}]"))
            })
        })
    }
}
