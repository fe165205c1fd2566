//! The pseudos of x86-64.

mod control;
mod copies;
mod features;
mod integers;
mod memory;
mod vectors;

use mirecs_engine::target::{PhysReg, Target};

use super::copy;
use super::rules::{Rules, refuse, rename};
use super::site::Site;
pub use features::Features;

/// What some rules have to work out from the whole function. Each is found when first needed.
#[derive(Debug, Default)]
pub struct FrameFacts {
    frame_register: Option<PhysReg>,
    tail_call_reserve: Option<i64>,
}

/// The rules of `postrapseudos`.
pub static POST_RA: Rules = {
    let mut rules = Rules::new(Target::X86_64);
    rules.add("COPY", |site, _| copy::copy(site, copies::mov), &[]);
    rules.add("SUBREG_TO_REG", |site, _| copy::widen(site, copies::mov), &[]);
    integers::add_rules(&mut rules);
    vectors::add_rules(&mut rules);
    rules.add("LOAD_STACK_GUARD", memory::load_stack_guard, &[]);
    rules.add("RDFLAGS32 WRFLAGS32", refuse, &[]);
    rules
};

/// The rules of `x86-expand-pseudo`.
pub static LATE: Rules = {
    let mut rules = Rules::new(Target::X86_64);
    control::add_rules(&mut rules);
    memory::add_late_rules(&mut rules);
    vectors::add_tile_rules(&mut rules);
    rules.add("CALL64r_ImpCall", rename, &["CALL64r"]);
    rules.add("ICALL_BRANCH_FUNNEL EH_RETURN TCRETURNdi TCRETURNdicc TCRETURNri TCRETURNmi TCRETURN_HIPE32ri", refuse, &[]);
    rules
};

impl Site<'_> {
    /// `with` on a processor that has `feature`, and `without` on another.
    #[inline]
    fn by_feature<T>(&self, feature: Features, without: T, with: T) -> T {
        if self.subtarget.x86.contains(feature) { with } else { without }
    }
}

/// Whether only an EVEX encoding can name this vector register.
#[inline]
fn needs_evex(reg: PhysReg) -> bool {
    Target::X86_64.reg_encoding(reg) >= 16
}
