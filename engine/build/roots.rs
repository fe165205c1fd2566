//! The fields of `Target` that view registers as bytes of roots.

use crate::description::Description;
use crate::ids::{PhysReg, RootReg};
use crate::output::{Output, append};
use crate::rows::{RegPart, RegPlace, Roots};

/// Which registers are roots: the members of `classes`, in order of encoding, but for `except`.
pub struct Choice {
    classes: &'static [&'static str],
    except: &'static [&'static str],
    stack_pointer: &'static str,
    /// The registers that only some functions reserve.
    pub roles: &'static [(&'static str, u8)],
}

pub const X86: Choice = Choice {
    classes: &["gr64", "vr512", "vk64", "vr64"],
    except: &["rip"],
    stack_pointer: "rsp",
    roles: &[("rbp", RegPlace::FRAME_POINTER), ("rbx", RegPlace::BASE_POINTER)],
};
pub const AARCH64: Choice = Choice {
    classes: &["gpr64sp", "fpr128"],
    except: &[],
    stack_pointer: "sp",
    roles: &[
        ("fp", RegPlace::FRAME_POINTER),
        ("x19", RegPlace::BASE_POINTER),
        ("x18", RegPlace::PLATFORM),
    ],
};

impl Choice {
    pub fn fields(&self, d: &Description, out: &Output) -> String {
        let mut parts = vec![RegPart { root: RootReg(0), offset: 0, bytes: 0 }; d.regs.len()];
        let mut written = vec![0u128; d.regs.len()];
        let (mut spans, mut members) = (Vec::new(), Vec::new());
        for (root, (whole, bytes)) in (0..).map(RootReg).zip(self.roots(d)) {
            let reg = &d.regs[whole.index()];
            parts[whole.index()] = RegPart { root, offset: 0, bytes };
            let mut inside = vec![whole];
            for &(index, sub) in reg.subs.iter().filter(|sub| !d.regs[sub.1.index()].artificial) {
                let index = &d.indices[index.index()];
                let (offset, bytes) = ((index.offset_bits / 8) as u8, (index.size_bits / 8) as u8);
                parts[sub.index()] = RegPart { root, offset, bytes };
                inside.push(sub);
            }
            inside.sort_by_key(|reg| std::cmp::Reverse(parts[reg.index()].bytes));
            spans.push(append(&mut members, inside));
            for (other, written) in d.regs.iter().zip(&mut written) {
                *written |= if other.overlaps(reg) { root.bit() } else { 0 };
            }
        }
        let stack_pointer = parts[d.reg(self.stack_pointer).index()].root;
        let roots = Roots { spans: &spans, members: &members, parts: &parts, stack_pointer };
        let effects = Vec::from_iter(d.masks.iter().map(|(_, bits)| roots.mask_effect(bits)));
        format!(
            "roots: Roots {{ {}{}{}stack_pointer: {stack_pointer:?} }},\n{}{}mask_effects: &{effects:?},\n",
            out.table("spans", &spans),
            out.table("members", &members),
            out.table("parts", &parts),
            out.table("root_bytes", &Vec::from_iter(self.roots(d).iter().map(|root| root.1))),
            out.table("written_roots", &written),
        )
    }

    /// Each root with its width in bytes.
    pub fn roots(&self, d: &Description) -> Vec<(PhysReg, u8)> {
        let mut roots = Vec::new();
        for &name in self.classes {
            let class = d.classes.iter().find(|class| class.name == name).expect(name);
            let mut members = class.members.clone();
            members.retain(|reg| !self.except.contains(&d.regs[reg.index()].name));
            members.sort_by_key(|reg| d.regs[reg.index()].encoding);
            roots.extend(members.into_iter().map(|reg| (reg, (class.bits / 8) as u8)));
        }
        roots
    }
}
