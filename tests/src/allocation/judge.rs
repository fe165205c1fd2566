//! Takes a function through every pass, with the checks that can be made without running it.

use mirecs_engine::builder::LiveIns;
use mirecs_engine::debug::Expression;
use mirecs_engine::ir::{Function, Inst, Operand, Rewrite};
use mirecs_engine::mir::print_standalone;
use mirecs_engine::target::{Opcode, OpcodeFlags};
use mirecs_systems::allocate::{Algorithm, AllocateOptions, allocate};
use mirecs_systems::check::check;
use mirecs_systems::expand::{Expander, Pass, Subtarget};
use mirecs_systems::frame::lay_out_frame;
use mirecs_systems::sink::sink;
use mirecs_systems::verify::Verifier;

/// Sinks, allocates under regalloc2's checker, lays out the frame and expands, verifying after each.
///
/// # Panics
/// If any of that fails, with the function as it then is.
pub fn compile(function: &mut Function, algorithm: Algorithm) {
    let mut verifier = Verifier::default();
    let mut step = |name: &str, pass: &dyn Fn(&mut Function) -> Option<String>| {
        let fault = pass(function).or_else(|| {
            LiveIns::default().fill(function);
            function.properties.tracks_liveness = true;
            verifier.verify(function).err().map(|failure| format!("{failure:?}"))
        });
        if let Some(fault) = fault {
            panic!(
                "{}\n{name}, {algorithm:?}: {fault}",
                print_standalone(std::slice::from_ref(function))
            );
        }
    };
    let expand = |pass, function: &mut Function| {
        let outcome = Expander::default().run(pass, function, &Subtarget::default());
        outcome.err().map(|failure| format!("{failure:?}"))
    };
    let options = AllocateOptions { algorithm, check: true };
    step("building", &|_| None);
    step("sinking", &|function| sink(function).err().map(|it| it.to_string()));
    step("allocating", &|function| allocate(function, options).err().map(|it| it.to_string()));
    step("laying out", &|function| lay_out_frame(function).err().map(|it| it.to_string()));
    step("expanding copies", &|function| expand(Pass::PostRa, function));
    step("expanding", &|function| expand(Pass::of_target(function.triple.arch), function));
}

/// Checks that a compiled sample's references still mean the values that its code uses.
///
/// Each witness reads a variable from some register. The location checker, which knows only the references
/// and the `DBG_PHI`s, must agree that the variable is there. Returns how often it does, and how often not.
pub fn misplaced_variables(before: &Function) -> (u64, u64) {
    let (mut after, mut rewrite) = (before.clone(), Rewrite::default());
    let describe = |after: &mut Function, witness: Inst, place: Operand| {
        let name = format!("v{}", before.operand(witness, 1)?.as_imm()?);
        let (inst, assignment) = before.all_insts().find_map(|inst| {
            let assignment = before.debug_value(inst)?;
            (before.metadata.name(assignment.variable) == name).then_some((inst, assignment))
        })?;
        let (variable, expression) =
            (Operand::Metadata(assignment.variable), Expression::default());
        let operands = [place, Operand::NO_REG, variable, Operand::Expression(expression)];
        Some(after.new_row(Opcode::DBG_VALUE, &operands).with_location(before.debug_loc(inst)))
    };
    for block in before.blocks() {
        rewrite.begin(block);
        let mut open = None;
        for inst in before.insts(block).filter(|&inst| !before.opcode(inst).is_debug()) {
            rewrite.place(before.row(inst));
            let claim = if before.opcode(inst) == Opcode::FAKE_USE {
                open = Some(inst);
                before.operand(inst, 0).and_then(|place| describe(&mut after, inst, place))
            } else if before.target().flags(before.opcode(inst)).contains(OpcodeFlags::META) {
                None
            } else {
                open.take().and_then(|witness| describe(&mut after, witness, Operand::NO_REG))
            };
            claim.into_iter().for_each(|row| rewrite.place(row));
        }
    }
    after.apply(&mut rewrite);
    let counts = check(before, &after).expect("only debug instructions differ").counts;
    (counts.described, counts.wrong)
}
