//! Register operands, and the declarations of virtual registers.

use super::cursor::Cursor;
use super::function::Reader;
use super::yaml::Yaml;
use crate::ir::{FunctionLiveIn, Operand, Reg, RegFlags, RegOperand, Str, VirtReg, VirtRegInfo};
use crate::mir::error::{Parsed, fail};
use crate::mir::words::{is_name_byte, type_bytes};
use crate::table::{Id, ids_in};
use crate::target::{PhysReg, SubRegIndex};

/// More than any type needs. A register's type is printed at each mention.
const MAX_TYPE_BYTES: usize = 64;

/// Moves past one flag of a register operand.
#[inline(always)]
fn flag(cursor: &mut Cursor) -> Option<RegFlags> {
    Some(match cursor.peek() {
        b'r' if cursor.eat_keyword("renamable") => RegFlags::RENAMABLE,
        b'k' if cursor.eat_keyword("killed") => RegFlags::LAST,
        b'i' if cursor.eat_keyword("implicit") => RegFlags::IMPLICIT,
        b'i' if cursor.eat_keyword("implicit-def") => RegFlags::IMPLICIT | RegFlags::DEF,
        b'i' if cursor.eat_keyword("internal") => RegFlags::INTERNAL,
        b'd' if cursor.eat_keyword("dead") => RegFlags::LAST,
        b'd' if cursor.eat_keyword("def") => RegFlags::DEF,
        b'd' if cursor.eat_keyword("debug-use") => RegFlags::DEBUG,
        b'u' if cursor.eat_keyword("undef") => RegFlags::UNDEF,
        b'e' if cursor.eat_keyword("early-clobber") => RegFlags::EARLY_CLOBBER,
        _ => return None,
    })
}

impl<'a> Reader<'a, '_> {
    /// A register with its flags, or `None` if something else is next.
    #[inline(always)]
    pub fn register_operand(
        &mut self,
        cursor: &mut Cursor<'a>,
        mut flags: RegFlags,
    ) -> Parsed<Option<Operand>> {
        let start = cursor.at;
        while let Some(flag) = flag(cursor) {
            flags |= flag;
        }
        let reg = match cursor.peek() {
            b'$' => self.physical_register(cursor)?.into(),
            b'%' => self.virtual_register(cursor)?.into(),
            b'_' if cursor.eat_keyword("_") => PhysReg::NONE.into(),
            _ if cursor.at == start => return Ok(None),
            _ => return cursor.expected("a register"),
        };
        let mut operand = RegOperand { reg, sub: SubRegIndex::NONE, flags, tied_def: None };
        if matches!(cursor.peek(), b'.' | b':' | b'(') || cursor.sees(" (") {
            self.register_suffixes(cursor, &mut operand)?;
        }
        Ok(Some(Operand::Reg(operand)))
    }

    /// The subregister index, class, type and tie that may follow a register.
    fn register_suffixes(&mut self, cursor: &mut Cursor<'a>, operand: &mut RegOperand) -> Parsed {
        if cursor.eat(".") {
            operand.sub = self.sub_reg_index(cursor)?;
        }
        let start = cursor.at;
        let reg = operand.reg;
        let only_virtual = || match reg {
            Reg::Virtual(reg) => Ok(reg),
            Reg::Physical(_) => fail(start, "a physical register takes no class or type"),
        };
        if !cursor.sees("::") && cursor.eat(":") {
            cursor.spaces();
            self.register_class(cursor, only_virtual()?)?;
        }
        cursor.spaces();
        while cursor.peek() == b'(' {
            if cursor.eat("(tied-def") {
                cursor.spaces();
                operand.tied_def = Some(cursor.unsigned()?);
                cursor.expect(")")?;
            } else {
                let (start, ty) = (cursor.at, cursor.parenthesised(false)?);
                let reg = only_virtual()?;
                if ty.len() > MAX_TYPE_BYTES || type_bytes(ty).is_none() {
                    return cursor.reject(start, "invalid register type");
                }
                self.function.virtual_registers[reg.index()].generic_type = self.intern(ty);
            }
        }
        Ok(())
    }

    pub fn sub_reg_index(&self, cursor: &mut Cursor<'a>) -> Parsed<SubRegIndex> {
        let (start, name) = (cursor.at, cursor.word());
        let index = self.target.sub_reg_index_by_name(name).filter(|_| !name.is_empty());
        index.map_or_else(|| cursor.reject(start, "unknown subregister index"), Ok)
    }

    /// Gives `reg` the class or bank that is named next.
    fn register_class(&mut self, cursor: &mut Cursor<'a>, reg: VirtReg) -> Parsed {
        let (start, name) = (cursor.at, cursor.word());
        let class = self.target.class_by_name(name);
        let bank = match class {
            Some(_) => Str::EMPTY,
            None if name == "_" || self.target.bank_by_name(name).is_some() => self.intern(name),
            None => return cursor.reject(start, "unknown register class"),
        };
        let info = &mut self.function.virtual_registers[reg.index()];
        if info.is_declared() && (info.class, info.bank) != (class, bank) {
            return cursor.reject(start, "the register already has a class other than");
        }
        (info.class, info.bank) = (class, bank);
        Ok(())
    }

    #[inline(always)]
    pub fn physical_register(&self, cursor: &mut Cursor<'a>) -> Parsed<PhysReg> {
        let start = cursor.at;
        if !cursor.eat("$") {
            return cursor.expected("a physical register");
        }
        match self.target.reg_by_name(cursor.word()) {
            Some(reg) => Ok(reg),
            None => cursor.reject(start, &format!("unknown {:?} register", self.target)),
        }
    }

    #[inline]
    fn virtual_register(&mut self, cursor: &mut Cursor<'a>) -> Parsed<VirtReg> {
        if cursor.eat("%") {
            self.virtual_id(cursor)
        } else {
            cursor.expected("a virtual register")
        }
    }

    /// The registers up to here keep their numbers. The table has a row for each, so the bound
    /// follows the size of the text.
    fn number_bound(&self) -> u32 {
        (4096 + self.document.rest().len()).min(VirtReg::LIMIT as usize) as u32
    }

    /// The register that a number or a name stands for, noted as mentioned.
    #[inline]
    fn virtual_id(&mut self, cursor: &mut Cursor<'a>) -> Parsed<VirtReg> {
        let reg = self.virtual_row(cursor)?;
        let (order, is_mentioned) = &mut self.scratch.mentions;
        is_mentioned.resize(self.function.virtual_registers.len(), false);
        if !std::mem::replace(&mut is_mentioned[reg.index()], true) {
            order.push(reg);
        }
        Ok(reg)
    }

    /// llc numbers registers in order of first mention, and breaks ties in allocation by number.
    pub fn keep_register_order(&mut self) {
        let (order, is_mentioned) = &self.scratch.mentions;
        if !order.is_sorted() {
            let others =
                ids_in::<VirtReg>(0..is_mentioned.len()).filter(|reg| !is_mentioned[reg.index()]);
            self.function.kept.register_order.extend(order.iter().copied().chain(others));
        }
    }

    #[inline]
    fn virtual_row(&mut self, cursor: &mut Cursor<'a>) -> Parsed<VirtReg> {
        let start = cursor.at;
        let number = if cursor.peek().is_ascii_digit() {
            Some(cursor.unsigned::<u32>()?).filter(|&number| number < self.number_bound())
        } else {
            cursor.take_while(|byte| byte != b'.' && is_name_byte(byte));
            None
        };
        let number = match number {
            Some(number) => number,
            None if cursor.at == start => return cursor.expected("a register's number or name"),
            None => self.number_for_name(cursor.since(start)),
        };
        let registers = &mut self.function.virtual_registers;
        if number as usize >= registers.len() {
            if number >= VirtReg::LIMIT {
                return fail(start, format_args!("more than {} virtual registers", VirtReg::LIMIT));
            }
            registers.resize(number as usize + 1, VirtRegInfo::default());
        }
        Ok(VirtReg(number))
    }

    /// Named registers are numbered after every number that the text could mean as a register.
    fn number_for_name(&mut self, name: &str) -> u32 {
        let (document, bound) = (self.document, self.number_bound());
        let first = *self.first_named_register.get_or_insert_with(|| {
            let text = &document.text[document.at..];
            let numbers =
                text.split('%').skip(1).chain(text.split("id:").skip(1)).flat_map(|text| {
                    Cursor { text: text.trim_start(), at: 0 }
                        .take_while(|b| b.is_ascii_digit())
                        .parse()
                });
            numbers.filter(|&number: &u32| number < bound).max().map_or(0, |highest| highest + 1)
        });
        first + self.scratch.register_names.intern(name).0 - 1
    }

    /// The value of `registers:`.
    pub fn virtual_registers(&mut self, yaml: &mut Yaml<'a>) -> Parsed {
        yaml.sequence(|yaml| {
            let start = yaml.cursor.at;
            let (mut reg, mut class, mut preferred) = (None, None, None);
            yaml.mapping(|yaml, key| {
                match key {
                    "id" => reg = Some(yaml.parse(|cursor| self.virtual_id(cursor))?),
                    "class" => class = Some(yaml.scalar()?),
                    "preferred-register" => {
                        preferred = yaml.optional(|it| self.preferred_register(it))?
                    }
                    "flags" => yaml.sequence(|yaml| yaml.cursor.expected("no register flags"))?,
                    _ => return Ok(false),
                }
                Ok(true)
            })?;
            let (Some(reg), Some(mut class)) = (reg, class) else {
                return fail(start, "a register needs an 'id' and a 'class'");
            };
            self.function.virtual_registers[reg.index()].preferred = preferred;
            self.register_class(&mut class, reg)
        })
    }

    fn preferred_register(&mut self, cursor: &mut Cursor<'a>) -> Parsed<Reg> {
        if cursor.eat("%") {
            self.virtual_row(cursor).map(Reg::from)
        } else {
            self.physical_register(cursor).map(Reg::from)
        }
    }

    /// The value of the function's `liveins:`.
    pub fn function_live_ins(&mut self, yaml: &mut Yaml<'a>) -> Parsed {
        yaml.sequence(|yaml| {
            let (start, mut reg, mut copy) = (yaml.cursor.at, None, None);
            yaml.mapping(|yaml, key| {
                match key {
                    "reg" => reg = Some(yaml.parse(|cursor| self.physical_register(cursor))?),
                    "virtual-reg" => {
                        copy = yaml.optional(|cursor| self.virtual_register(cursor))?
                    }
                    _ => return Ok(false),
                }
                Ok(true)
            })?;
            let Some(reg) = reg else { return fail(start, "a live-in needs a 'reg'") };
            self.function.live_ins.push(FunctionLiveIn { reg, copy });
            Ok(())
        })
    }
}
