//! Which registers point into the frame, and where.

use mirecs_engine::ir::Function;
use mirecs_engine::target::{PhysReg, RootReg};

use crate::live_debug_values::locations::{Anchor, FrameAddress, FrameBase};
use crate::live_debug_values::program::{FrameView, RootSet, Roots, bit};

const FRAME_POINTER: usize = 0;
const STACK_POINTER: usize = 2;

/// What is known of the frame, base and stack pointers, which is also their order of preference as anchors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Pointers {
    addresses: [Option<FrameAddress>; 3],
    /// The last change to the stack pointer was the prologue's.
    pub in_prologue: bool,
}

impl Pointers {
    /// A bit for each pointer that is known here and not the same in `other`.
    pub(super) fn disagreements(&self, other: &Self) -> u8 {
        let disagrees = |index: usize| {
            self.addresses[index].is_some() && self.addresses[index] != other.addresses[index]
        };
        (0..3).fold(0, |bits, index| bits | u8::from(disagrees(index)) << index)
    }

    pub(super) fn forget(&mut self, pointers: u8) {
        (0..3)
            .filter(|index| pointers >> index & 1 == 1)
            .for_each(|index| self.addresses[index] = None);
    }

    pub(super) fn stack(&self) -> Option<FrameAddress> {
        self.addresses[STACK_POINTER]
    }
}

/// Follows frame addresses: in any register within a block, and in the three [`Pointers`] across blocks.
#[derive(Debug)]
pub(super) struct FrameTracker {
    pub pointers: Pointers,
    registers: [PhysReg; 3],
    roots: [RootReg; 3],
    pointer_roots: Roots,
    red_zone: i32,
    stack_on_entry: FrameAddress,
    known: Roots,
    addresses: [FrameAddress; Roots::BITS as usize],
}

impl FrameTracker {
    pub(super) fn new(function: &Function) -> Self {
        let target = function.target();
        let registers = [target.frame_pointer(), target.base_pointer(), target.stack_pointer()];
        let roots =
            registers.map(|reg| target.reg_part(reg).expect("pointers are general registers").root);
        let mut pointers = Pointers::default();
        let stack_on_entry = FrameAddress {
            base: FrameBase::Cfa,
            offset: -i32::from(target.return_address_bytes()),
        };
        pointers.addresses[STACK_POINTER] = Some(stack_on_entry);
        Self {
            pointers,
            registers,
            roots,
            pointer_roots: roots.into_iter().fold(0, |all, root| all | bit(root)),
            red_zone: function.triple.red_zone_bytes() as i32,
            stack_on_entry,
            known: 0,
            addresses: [FrameAddress::default(); _],
        }
    }

    /// Starts a block.
    pub(super) fn enter(&mut self, pointers: Pointers) {
        (self.pointers, self.known) = (pointers, 0);
        for (&root, address) in self.roots.iter().zip(&self.pointers.addresses) {
            self.known.put(root, address.is_some());
            self.addresses[root.index() % Roots::BITS as usize] = address.unwrap_or_default();
        }
    }

    #[inline]
    pub(super) fn stack_root(&self) -> RootReg {
        self.roots[STACK_POINTER]
    }

    #[inline]
    pub(super) fn address_in(&self, root: RootReg) -> Option<FrameAddress> {
        self.known.has(root).then(|| self.addresses[root.index() % Roots::BITS as usize])
    }

    /// Whether the stack pointer is known to be lower than it was on entry.
    pub(super) fn is_below_entry(&self) -> bool {
        self.pointers.stack().is_some_and(|stack| stack < self.stack_on_entry)
    }

    /// Whether an access through `root` is one to the frame, as opposed to one through a pointer.
    pub(super) fn is_pointer(&self, root: RootReg) -> bool {
        root == self.stack_root()
            || self
                .roots
                .iter()
                .zip(self.pointers.addresses)
                .any(|(&own, address)| own == root && address.is_some())
    }

    /// The registers that point into the frame.
    #[inline]
    pub(super) fn followed(&self) -> Roots {
        self.known | bit(self.stack_root())
    }

    /// Forgets the addresses in `written`. Says whether one of the pointers was among them.
    pub(super) fn forget(&mut self, written: Roots) -> bool {
        self.known &= !written;
        let mut changed = false;
        if written & self.pointer_roots != 0 {
            for (root, address) in self.roots.iter().zip(&mut self.pointers.addresses) {
                changed |= written.has(*root) && address.take().is_some();
            }
        }
        changed
    }

    /// Notes an address in a register. Says whether that set one of the pointers.
    ///
    /// The frame and base pointers are ordinary registers in most functions, so they count only when `sets_up_frame`.
    pub(super) fn set(
        &mut self,
        root: RootReg,
        address: FrameAddress,
        sets_up_frame: bool,
    ) -> bool {
        self.known |= bit(root);
        self.addresses[root.index()] = address;
        let is_stack = root == self.stack_root();
        let pointer =
            self.roots.iter().position(|&own| own == root).filter(|_| is_stack || sets_up_frame);
        pointer.map(|index| self.pointers.addresses[index] = Some(address)).is_some()
    }

    /// Whether `root` is the frame pointer's register.
    pub(super) fn is_frame_pointer(&self, root: RootReg) -> bool {
        root == self.roots[FRAME_POINTER]
    }

    /// What a debugger can reach with these pointers. A callee uses the red zone.
    pub(super) fn view(&self, pointers: &Pointers, in_call: bool) -> FrameView {
        let anchors = FrameBase::ALL.map(|base| {
            let anchor = |(&reg, address): (&PhysReg, &Option<FrameAddress>)| {
                address
                    .filter(|address| address.base == base)
                    .map(|address| Anchor { reg, offset: address.offset })
            };
            self.registers.iter().zip(&pointers.addresses).find_map(anchor)
        });
        let floors = FrameBase::ALL.map(|base| match pointers.stack() {
            _ if anchors[base as usize].is_none() => i32::MAX,
            Some(stack) if stack.base == base => {
                stack.offset.saturating_sub(if in_call { 0 } else { self.red_zone })
            }
            Some(_) if base == FrameBase::Realigned => i32::MAX,
            _ => i32::MIN,
        });
        FrameView { anchors, floors }
    }
}
