//! The stack frame: `frameInfo:`, `fixedStack:` and `stack:`.

use super::cursor::Cursor;
use super::function::Reader;
use super::keys::{FRAME, Keys};
use super::metadata::numbered_node;
use super::yaml::Yaml;
use crate::debug::Node;
use crate::ir::{FrameIndex, FrameObject, FrameVariable, Str};
use crate::mir::error::{Parsed, fail};
use crate::mir::words::{OBJECT_KINDS, meaning};
use crate::table::Id;

/// Calls `item` for each of the values that llc prints end to end, as in `'!1!2'`.
fn joined<'a>(yaml: &mut Yaml<'a>, mut item: impl FnMut(&mut Cursor<'a>) -> Parsed) -> Parsed {
    let mut cursor = yaml.scalar()?;
    while !cursor.is_done() {
        item(&mut cursor)?;
    }
    Ok(())
}

impl<'a> Reader<'a, '_> {
    /// A `%stack.N` or `%fixed-stack.N`, or `None` if something else is next.
    #[inline]
    pub fn frame_reference(&self, cursor: &mut Cursor<'a>) -> Parsed<Option<FrameIndex>> {
        let start = cursor.at;
        let numbering = if cursor.eat("%stack.") {
            &self.scratch.stack
        } else if cursor.eat("%fixed-stack.") {
            &self.scratch.fixed_stack
        } else {
            return Ok(None);
        };
        let Some(object) = numbering.get(cursor.unsigned()?).map(FrameIndex) else {
            return cursor.reject(start, "undefined stack object");
        };
        if cursor.eat(".") {
            // llc prints the name without quotes, whatever it holds.
            let name = &self.function.strings[self.function.frame[object].name];
            if cursor.sees(name) && !name.contains('\n') {
                cursor.at += name.len();
            }
            cursor.name();
        }
        Ok(Some(object))
    }

    pub fn frame_objects(&mut self, yaml: &mut Yaml<'a>, is_fixed: bool) -> Parsed {
        yaml.sequence(|yaml| self.frame_object(yaml, is_fixed))
    }

    fn frame_object(&mut self, yaml: &mut Yaml<'a>, is_fixed: bool) -> Parsed {
        let (start, mut id) = (yaml.cursor.at, None);
        let mut object = FrameObject { is_fixed, ..FrameObject::default() };
        let (variables, expressions, locations) = &mut self.scratch.homed;
        variables.clear();
        expressions.clear();
        locations.clear();
        yaml.mapping(|yaml, key| {
            match key {
                "id" => id = Some(yaml.unsigned()?),
                "name" => object.name = self.intern(&yaml.string()?),
                "type" => {
                    object.kind = yaml.parse(|cursor| {
                        let (start, kind) = (cursor.at, meaning(OBJECT_KINDS, cursor.name()));
                        kind.map_or_else(|| cursor.reject(start, "unknown type of object"), Ok)
                    })?;
                }
                "offset" => object.offset = yaml.parse(Cursor::signed)?,
                "size" => object.size = yaml.unsigned()?,
                "alignment" => object.alignment = yaml.unsigned()?,
                "stack-id" => {
                    object.stack = match yaml.parse(|cursor| Ok(cursor.name()))? {
                        "default" => Str::EMPTY,
                        stack => self.intern(stack),
                    };
                }
                "isImmutable" => object.is_immutable = yaml.boolean()?,
                "isAliased" => object.is_aliased = yaml.boolean()?,
                "callee-saved-register" => {
                    object.saves = yaml.optional(|cursor| self.physical_register(cursor))?;
                }
                "callee-saved-restored" => object.is_never_restored = !yaml.boolean()?,
                "local-offset" => object.local_offset = Some(yaml.parse(Cursor::signed)?),
                "debug-info-variable" => joined(yaml, |cursor| {
                    self.variable(cursor).map(|variable| self.scratch.homed.0.push(variable))
                })?,
                "debug-info-expression" => joined(yaml, |cursor| {
                    self.expression(cursor).map(|expression| self.scratch.homed.1.push(expression))
                })?,
                "debug-info-location" => joined(yaml, |cursor| {
                    self.debug_location(cursor).map(|location| self.scratch.homed.2.push(location))
                })?,
                _ => return Ok(false),
            }
            Ok(true)
        })?;

        let (scratch, frame) = (&mut *self.scratch, &mut self.function.frame);
        let numbering = if is_fixed { &mut scratch.fixed_stack } else { &mut scratch.stack };
        let index = FrameIndex::new(frame.objects.len());
        match id {
            None => return fail(start, "a stack object needs an 'id'"),
            Some(id) if numbering.insert(id, index.index()) => object.id = id,
            Some(id) => return fail(start, format_args!("a second stack object has the id {id}")),
        }
        frame.objects.push(object);
        let (variables, expressions, locations) = &scratch.homed;
        if variables.len() != expressions.len() || variables.len() != locations.len() {
            return fail(start, "each debug-info-variable needs one expression and one location");
        }
        for ((&variable, &expression), &location) in
            variables.iter().zip(expressions).zip(locations)
        {
            frame.variables.push(FrameVariable { object: index, variable, expression, location });
        }
        Ok(())
    }

    fn variable(&self, cursor: &mut Cursor<'a>) -> Parsed<Node> {
        let start = cursor.at;
        let node = numbered_node(&self.module.node_numbers, cursor)?;
        match self.function.metadata.variable(node) {
            Some(_) => Ok(node),
            None => cursor.reject(start, "expected a DILocalVariable, not"),
        }
    }

    pub fn frame_info(&mut self, yaml: &mut Yaml<'a>) -> Parsed {
        let keys = Keys::find(FRAME, yaml)?;
        keys.keep("  ", &mut self.function.kept.frame_keys);
        self.function.frame.stack_size = keys.read("stackSize", Yaml::unsigned)?.unwrap_or(0);
        let saves_are_known = keys.read("isCalleeSavedInfoValid", Yaml::boolean)?;
        self.function.frame.saves_are_known = saves_are_known.unwrap_or(false);
        let object = |yaml: &mut Yaml<'a>| yaml.parse(|cursor| self.frame_reference(cursor));
        let protector = keys.read("stackProtector", object)?.flatten();
        self.function.frame.function_context = keys.read("functionContext", object)?.flatten();
        self.function.frame.stack_protector = protector;
        keys.read("savePoint", |yaml| self.points(yaml, false))?;
        keys.read("restorePoint", |yaml| self.points(yaml, true))?;
        Ok(())
    }

    /// The value of `savePoint:` or `restorePoint:`.
    fn points(&mut self, yaml: &mut Yaml<'a>, restores: bool) -> Parsed {
        yaml.sequence(|yaml| {
            let (start, mut point) = (yaml.cursor.at, None);
            self.scratch.text.clear();
            yaml.mapping(|yaml, key| {
                match key {
                    "point" => point = Some(yaml.parse(|cursor| self.block_reference(cursor))?),
                    "registers" => yaml.sequence(|yaml| {
                        let reg = yaml.parse(|cursor| self.physical_register(cursor))?;
                        self.scratch.text.extend([", '$", self.target.reg_name(reg), "'"]);
                        Ok(())
                    })?,
                    _ => return Ok(false),
                }
                Ok(true)
            })?;
            let Some(point) = point else { return fail(start, "the entry needs a 'point'") };
            let function = &mut *self.function;
            let frame = &mut function.frame;
            if restores { &mut frame.restore_points } else { &mut frame.save_points }.push(point);
            let registers = function.strings.intern(self.scratch.text.trim_start_matches(", "));
            function.kept.point_registers[usize::from(restores)].push(registers);
            Ok(())
        })
    }
}
