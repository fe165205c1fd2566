//! A function's document: every key but the body.

use super::body::RecentLines;
use super::operand::{Numbers, Writer};
use super::text::{Scalar, expression, put};
use super::{Consumer, Outlet};
use crate::debug::DebugLoc;
use crate::ir::{Block, FrameIndex, Function, Inst, ObjectKind, Str};
use crate::mir::words::{OBJECT_KINDS, word};
use crate::table::{Groups, Id, ids_in};

/// More than most instructions take, with their share of the blocks' headers.
const USUAL_LINE_BYTES: usize = 128;

/// Prints functions. It holds only scratch buffers, so keep one for each thread.
#[derive(Debug, Default)]
pub struct Printer {
    object_numbers: Vec<u32>,
    /// For each stack object, its rows of `Frame::variables`.
    variables: Groups<u32>,
    recent: RecentLines,
}

impl Printer {
    /// Appends a function's document, from `---` to `...`, as UTF-8.
    pub fn print(&mut self, function: &Function, out: &mut Vec<u8>) {
        self.print_in_parts(function, out, &mut |_| {});
    }

    /// As [`Self::print`], but `consumer` may take the text as it comes. The last part stays in `out`.
    pub fn print_in_parts(&mut self, function: &Function, out: &mut Vec<u8>, consumer: Consumer) {
        // Objects keep the input's numbers where those are in order. New ones follow.
        let (frame, mut next) = (&function.frame, [0u32; 2]);
        self.object_numbers.clear();
        self.object_numbers.extend(frame.objects.iter().map(|object| {
            let next = &mut next[usize::from(object.is_fixed)];
            let number = if object.id < u32::MAX / 2 { object.id.max(*next) } else { *next };
            *next = number + 1;
            number
        }));
        // llc cannot read a variable that has no location.
        let homed = frame.variables.iter().zip(0..).filter(|(it, _)| it.location != DebugLoc::NONE);
        self.variables.fill(frame.objects.len(), homed.map(|(it, row)| (it.object.index(), row)));

        // Room that is never written costs nothing, and growing would copy.
        out.reserve((USUAL_LINE_BYTES * function.inst_count()).min(2 * Outlet::PART_BYTES));

        let mut writer = Writer::new(function, Numbers::ForFile(&self.object_numbers), out);
        writer.outlet = Outlet::new(consumer);
        writer.properties();
        writer.registers();
        writer.frame_info();
        writer.frame_objects(true, &self.variables);
        writer.frame_objects(false, &self.variables);
        writer.call_sites();
        writer.substitutions();
        writer.constants();
        writer.jump_tables();
        writer.called_globals();
        writer.body(&mut self.recent);
        put!(out, "...\n");
    }
}

impl Writer<'_> {
    /// Prints `key` and an entry for each item, or nothing if there is no item.
    fn list<T>(&mut self, key: &str, items: impl Iterator<Item = T>, entry: impl Fn(&mut Self, T)) {
        let mut key = Some(key);
        for item in items {
            if let Some(key) = key.take() {
                put!(self.out, key, ":\n");
            }
            put!(self.out, "  - { ");
            entry(self, item);
            put!(self.out, " }\n");
            self.outlet.offer(self.out);
        }
    }

    fn properties(&mut self) {
        let (function, properties) = (self.function, self.function.properties);
        put!(self.out, "---\nname:            ", Scalar(function.name()), "\n");
        if properties.exposes_returns_twice {
            put!(self.out, "exposesReturnsTwice: true\n");
        }
        let has_none = properties.no_virtual_registers && function.virtual_registers.is_empty();
        put!(self.out, "tracksRegLiveness: ", properties.tracks_liveness);
        put!(self.out, "\nnoPhis:          ", properties.no_phis);
        put!(self.out, "\nisSSA:           ", properties.is_ssa);
        put!(self.out, "\nnoVRegs:         ", has_none);
        put!(self.out, "\ndebugInstrRef:   ", properties.uses_instr_refs);
        put!(self.out, "\n", &*function.kept.keys);
    }

    fn registers(&mut self) {
        let function = self.function;
        let (order, infos) = (&function.kept.register_order, &function.virtual_registers);
        let all = order.iter().copied().chain(ids_in(order.len()..infos.len()));
        let declared = all.filter_map(|reg| Some((infos.get(reg.index())?, reg.0)));
        self.list("registers", declared.filter(|it| it.0.is_declared()), |writer, (info, id)| {
            let class = info.class.map(|class| writer.target.class_name(class));
            put!(writer.out, "id: ", id, ", class: ", class.unwrap_or(writer.text(info.bank)));
            if let Some(preferred) = info.preferred {
                put!(writer.out, ", preferred-register: '");
                writer.register(preferred);
                put!(writer.out, "'");
            }
        });
        self.list("liveins", function.live_ins.iter(), |writer, live_in| {
            put!(writer.out, "reg: '$", writer.target.reg_name(live_in.reg), "'");
            if let Some(copy) = live_in.copy {
                put!(writer.out, ", virtual-reg: '%", copy.0, "'");
            }
        });
    }

    fn frame_info(&mut self) {
        let (frame, kept) = (&self.function.frame, &self.function.kept);
        put!(
            self.out,
            "frameInfo:\n  stackSize:       ",
            frame.stack_size,
            "\n",
            &*kept.frame_keys
        );
        if frame.saves_are_known {
            put!(self.out, "  isCalleeSavedInfoValid: true\n");
        }
        for (key, object) in
            [("stackProtector", frame.stack_protector), ("functionContext", frame.function_context)]
        {
            if let Some(object) = object {
                put!(self.out, "  ", key, ": '");
                self.frame_reference(object);
                put!(self.out, "'\n");
            }
        }
        let points =
            [("  savePoint", &frame.save_points), ("  restorePoint", &frame.restore_points)];
        for ((key, blocks), registers) in points.into_iter().zip(&kept.point_registers) {
            self.list(key, blocks.iter().enumerate(), |writer, (index, block)| {
                let registers = writer.text(registers.get(index).copied().unwrap_or_default());
                put!(writer.out, "point: '%bb.", block.0, "', registers: [ ", registers, " ]");
            });
        }
    }

    fn frame_objects(&mut self, is_fixed: bool, variables: &Groups<u32>) {
        let objects = self.function.frame.objects.iter().enumerate();
        let objects = objects.filter(|(_, object)| object.is_fixed == is_fixed);
        let key = if is_fixed { "fixedStack" } else { "stack" };
        self.list(key, objects, |writer, (index, _)| {
            writer.frame_object(FrameIndex::new(index));
            writer.frame_variables(&variables[index]);
        });
    }

    fn frame_object(&mut self, index: FrameIndex) {
        let object = &self.function.frame[index];
        put!(self.out, "id: ", self.object_number(index));
        if !object.is_fixed {
            put!(self.out, ", name: ", Scalar(self.text(object.name)));
        }
        let kind = word(OBJECT_KINDS, object.kind).expect("every kind has a keyword");
        put!(self.out, ", type: ", kind, ", offset: ", object.offset);
        if object.kind != ObjectKind::VariableSized {
            put!(self.out, ", size: ", object.size);
        }
        if object.alignment != 0 {
            put!(self.out, ", alignment: ", object.alignment);
        }
        self.optional(", stack-id: ", object.stack);
        if object.is_fixed && object.kind != ObjectKind::SpillSlot {
            put!(self.out, ", isImmutable: ", object.is_immutable);
            put!(self.out, ", isAliased: ", object.is_aliased);
        }
        if let Some(reg) = object.saves {
            put!(self.out, ", callee-saved-register: '$", self.target.reg_name(reg), "'");
        }
        if object.is_never_restored {
            put!(self.out, ", callee-saved-restored: false");
        }
        if let Some(offset) = object.local_offset.filter(|_| !object.is_fixed) {
            put!(self.out, ", local-offset: ", offset);
        }
    }

    /// Several variables are printed end to end, as llc prints them.
    fn frame_variables(&mut self, rows: &[u32]) {
        if rows.is_empty() {
            return;
        }
        let function = self.function;
        let homed = || rows.iter().map(|&row| function.frame.variables[row as usize]);
        put!(self.out, ",\n      debug-info-variable: '");
        homed().for_each(|it| put!(self.out, "!", function.metadata.number(it.variable)));
        put!(self.out, "', debug-info-expression: '");
        homed().for_each(|it| expression(&function.expressions[it.expression], self.out));
        put!(self.out, "', debug-info-location: '");
        homed().for_each(|it| self.debug_location(it.location));
        put!(self.out, "'");
    }

    fn place(&mut self, inst: Inst) {
        let block: Block = self.function.block_of(inst);
        let offset = inst.index() - self.function.inst_range(block).start;
        put!(self.out, "bb: ", block.0, ", offset: ", offset);
    }

    fn call_sites(&mut self) {
        let function = self.function;
        let calls = function.annotated().filter_map(|(inst, annotations)| {
            Some((inst, function.call_site(inst)?, annotations.callee_types))
        });
        self.list("callSites", calls, |writer, (inst, arguments, callee_types)| {
            writer.place(inst);
            put!(writer.out, ", fwdArgRegs: [");
            for (index, argument) in arguments.iter().enumerate() {
                let (separator, reg) = (if index == 0 { "" } else { "," }, argument.reg);
                put!(writer.out, separator, " { arg: ", argument.argument);
                put!(writer.out, ", reg: '$", writer.target.reg_name(reg), "' }");
            }
            put!(writer.out, " ]");
            if callee_types != Str::EMPTY {
                put!(writer.out, ", calleeTypeIds: [ ", writer.text(callee_types), " ]");
            }
        });
    }

    fn called_globals(&mut self) {
        let calls = self.function.annotated();
        let calls =
            calls.filter_map(|(inst, annotations)| Some((inst, annotations.called_global?)));
        self.list("calledGlobals", calls, |writer, (inst, global)| {
            writer.place(inst);
            let callee = Scalar(writer.text(global.callee));
            put!(writer.out, ", callee: ", callee, ", flags: ", global.flags);
        });
    }

    fn substitutions(&mut self) {
        self.list("debugValueSubstitutions", self.function.substitutions().iter(), |writer, it| {
            put!(writer.out, "srcinst: ", it.from.number.0, ", srcop: ", it.from.operand);
            put!(writer.out, ", dstinst: ", it.to.number.0, ", dstop: ", it.to.operand);
            put!(writer.out, ", subreg: ", it.subreg);
        });
    }

    fn constants(&mut self) {
        self.list(
            "constants",
            self.function.constants.iter().enumerate(),
            |writer, (id, constant)| {
                put!(writer.out, "id: ", id, ", value: ", Scalar(writer.text(constant.value)));
                if constant.alignment != 0 {
                    put!(writer.out, ", alignment: ", constant.alignment);
                }
            },
        );
    }

    fn jump_tables(&mut self) {
        let function = self.function;
        if function.jump_tables.is_empty() {
            return;
        }
        let kind = Some(self.text(function.kept.jump_table_kind)).filter(|kind| !kind.is_empty());
        put!(self.out, "jumpTable:\n  kind:            ", kind.unwrap_or("block-address"), "\n");
        self.list("  entries", function.jump_tables.iter().enumerate(), |writer, (id, table)| {
            put!(writer.out, "id: ", id, ", blocks: [");
            for (index, block) in table.blocks.iter().enumerate() {
                put!(writer.out, if index == 0 { " '%bb." } else { ", '%bb." }, block.0, "'");
            }
            put!(writer.out, " ]");
        });
    }
}
