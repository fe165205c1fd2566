//! Returns, tail calls and calls that are followed by a marker.

use mirecs_engine::ir::{Function, Inst, InstFlags, Operand, RegFlags};
use mirecs_engine::opcodes;
use mirecs_engine::table::{Id, ids_in};
use mirecs_engine::target::x86::{EFLAGS, RAX, RCX, RDI, RSP};
use mirecs_engine::target::{ObjectFormat, Opcode, OpcodeFlags, Target};

use super::Features;
use crate::expand::CodeModel;
use crate::expand::rules::{Real, Rules};
use crate::expand::site::{Outcome, Site};

opcodes!(X86_64: RET64, RETI64, IRET64, UIRET, ADD64ri32, MOV64rr, CALL64pcrel32, TAILJMPd64_CC, EH_RETURN64);

pub const fn add_rules(rules: &mut Rules) {
    rules.add("RET", plain_return, &[]);
    rules.add("IRET", interrupt_return, &[]);
    rules.add("EH_RETURN64", return_to_handler, &[]);
    rules.add("TCRETURNdi64", tail_call::<1>, &["TAILJMPd64", "TAILJMPd64"]);
    let by_register = "TCRETURNri64 TCRETURNri64_ImpCall TCRETURN_WIN64ri";
    rules.add(by_register, tail_call::<1>, &["TAILJMPr64", "TAILJMPr64_REX"]);
    rules.add("TCRETURNmi64 TCRETURN_WINmi64", tail_call::<5>, &["TAILJMPm64", "TAILJMPm64_REX"]);
    rules.add("TCRETURNdi64cc", conditional_tail_call, &[]);
    rules.add("CALL64pcrel32_RVMARKER", marked_call::<1>, &["CALL64pcrel32"]);
    rules.add("CALL64r_RVMARKER", marked_call::<1>, &["CALL64r"]);
    rules.add("CALL64m_RVMARKER", marked_call::<5>, &["CALL64m"]);
}

fn plain_return(site: &mut Site, _: Real) -> Outcome {
    match site.integer(0)? {
        0 => site.complete(RET64, &[]),
        popped @ 1..=0xffff => site.complete(RETI64, &[Operand::Imm(popped)]),
        _ => Err("a return pops at most 65,535 bytes".into()),
    }
}

fn interrupt_return(site: &mut Site, _: Real) -> Outcome {
    pop_bytes(site, site.integer(0)?)?;
    let in_user_mode = site.by_feature(Features::UINTR, IRET64, UIRET);
    let is_kernel = site.subtarget.code_model == CodeModel::Kernel;
    site.complete(if is_kernel { IRET64 } else { in_user_mode }, &[])
}

/// Switches to the handler's stack. The pseudo stays, to be printed as a return.
fn return_to_handler(site: &mut Site, _: Real) -> Outcome {
    let stack = site.register(0)?;
    if stack_update_before(site.function, site.inst, MOV64rr).is_some_and(|update| {
        site.function.operand(update, 1).and_then(Operand::as_physical) == Some(stack.reg)
    }) {
        return site.keep();
    }
    site.emit(MOV64rr, &[Operand::def(RSP), stack.read()]);
    site.complete(EH_RETURN64, &[stack.operand()])
}

/// The callee takes `N` operands. The next says how many more bytes of arguments we have than it has.
fn tail_call<const N: usize>(site: &mut Site, [jump, on_windows, _]: Real) -> Outcome {
    let reserve = *site.plan.x86.tail_call_reserve.get_or_insert_with(|| reserve(site.function));
    pop_bytes(site, site.integer(N)?.saturating_add(reserve))?;
    // The Windows unwinder tells an epilogue's jump by its REX prefix.
    let is_windows = site.function.triple.format == ObjectFormat::Coff;
    site.complete(if is_windows { on_windows } else { jump }, &site.operands::<N>(0)?)
}

/// The room that the prologue made for the tail call with the most arguments. MIR does not state it.
fn reserve(function: &Function) -> i64 {
    let target = Target::X86_64;
    let surplus = |inst| {
        let descriptor = target.descriptor(function.opcode(inst));
        let tail_call = OpcodeFlags::CALL | OpcodeFlags::RETURN | OpcodeFlags::BARRIER;
        descriptor.flags().contains(tail_call).then_some(())?;
        super::LATE.get(function.opcode(inst))?;
        function.operand(inst, descriptor.operands().len().checked_sub(1)?)?.as_imm()
    };
    let ends = function
        .blocks()
        .filter_map(|block| function.insts(block).rfind(|&inst| !function.opcode(inst).is_debug()));
    ends.filter_map(surplus).fold(0, i64::min).saturating_neg()
}

fn conditional_tail_call(site: &mut Site, _: Real) -> Outcome {
    if site.integer(1)? != 0 {
        return Err("a conditional tail call cannot adjust the stack".into());
    }
    site.complete(TAILJMPd64_CC, &[site.operand(0)?, site.operand(2)?])
}

/// Raises the stack pointer, as part of the epilogue's own addition if that comes just before.
fn pop_bytes(site: &mut Site, bytes: i64) -> Outcome {
    if bytes == 0 {
        return Ok(());
    }
    let earlier = stack_update_before(site.function, site.inst, ADD64ri32)
        .and_then(|update| Some((update, site.function.operand(update, 2)?.as_imm()?)));
    let total = bytes.saturating_add(earlier.map_or(0, |(_, bytes)| bytes));
    i32::try_from(total).map_err(|_| "its stack adjustment does not fit in 32 bits")?;
    let flags = Operand::register(EFLAGS, RegFlags::DEF | RegFlags::IMPLICIT | RegFlags::LAST);
    let operands = [Operand::def(RSP), Operand::read(RSP), Operand::Imm(total), flags];
    match earlier {
        Some((update, _)) => site.amend(update, &operands),
        None => {
            site.emit(ADD64ri32, &operands);
            site.add_flags(InstFlags::FRAME_DESTROY);
        }
    }
    Ok(())
}

/// The instruction that runs just before `inst` in its block, if it sets `$rsp` with `opcode`.
fn stack_update_before(function: &Function, inst: Inst, opcode: Opcode) -> Option<Inst> {
    let start = function.inst_range(function.block_of(inst)).start;
    let is_code = |&inst: &Inst| {
        let opcode = function.opcode(inst);
        !opcode.is_debug() && opcode != Opcode::CFI_INSTRUCTION
    };
    ids_in(start..inst.index()).rfind(is_code).filter(|&before| {
        function.opcode(before) == opcode
            && function.operand(before, 0).and_then(Operand::as_physical) == Some(RSP)
    })
}

/// A call whose result goes straight to the Objective-C runtime function in operand 0.
fn marked_call<const N: usize>(site: &mut Site, [call, ..]: Real) -> Outcome {
    let (runtime, callee) = (site.operand(0)?, site.operands::<N>(1)?);
    let format = site.function.triple.format;
    let (argument, convention) =
        if format == ObjectFormat::Coff { (RCX, "csr_win64") } else { (RDI, "csr_64") };
    let mask = Target::X86_64.mask_by_name(convention).expect("x86 has this mask");
    let result = Operand::register(RAX, RegFlags::DEF | RegFlags::IMPLICIT);
    let emit = |site: &mut Site| {
        // The pseudo's own definition of the result may be dead.
        site.also = Some(result);
        site.complete(call, &callee)?;
        site.emit(MOV64rr, &[Operand::def(argument), Operand::read(RAX)]);
        site.emit(CALL64pcrel32, &[runtime, Operand::Mask(mask), result]);
        Ok(())
    };
    if format == ObjectFormat::MachO { site.bundled(emit) } else { emit(site) }
}
