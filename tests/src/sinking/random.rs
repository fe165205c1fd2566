//! Seeded random functions in SSA form, as MIR text that llc accepts.

use fastrand::Rng;
use mirecs_engine::ir::{Block, BlockAttributes, Edge, Function};
use mirecs_engine::table::Id;
use mirecs_engine::target::Triple;
use mirecs_systems::cfg::Cfg;
use mirecs_systems::dominators::Dominators;

use crate::Flavour;

/// A module whose function `f` has this `body`, with the variables `!7`, `!8` and `!9`.
/// The location `!10` lies in `f`, and `!11` in a copy of `f` that is inlined there.
pub fn module(flavour: Flavour, uses_references: bool, body: &str) -> String {
    let triple = flavour.triple();
    let body: String = body.lines().flat_map(|line| ["  ", line.trim_start(), "\n"]).collect();
    format!(
        r#"--- |
  target triple = "{triple}"
  define void @f() !dbg !5 {{
    ret void, !dbg !10
  }}
  !llvm.dbg.cu = !{{!0}}
  !llvm.module.flags = !{{!2}}
  !0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !1, emissionKind: FullDebug)
  !1 = !DIFile(filename: "f.c", directory: "/")
  !2 = !{{i32 2, !"Debug Info Version", i32 3}}
  !4 = !DISubroutineType(types: !{{null}})
  !5 = distinct !DISubprogram(name: "f", file: !1, type: !4, spFlags: DISPFlagDefinition, unit: !0)
  !6 = !DIBasicType(name: "long", size: 64, encoding: DW_ATE_signed)
  !7 = !DILocalVariable(name: "x", scope: !5, type: !6)
  !8 = !DILocalVariable(name: "y", scope: !5, type: !6)
  !9 = !DILocalVariable(name: "z", scope: !5, type: !6)
  !10 = !DILocation(line: 2, scope: !5)
  !11 = !DILocation(line: 3, scope: !5, inlinedAt: !10)
...
---
name: f
tracksRegLiveness: true
debugInstrRef: {uses_references}
body: |
{body}...
"#
    )
}

/// A target's instructions. `%?` stands for a register that is read, and `#` for a number.
struct Dialect {
    class: &'static str,
    low_half: &'static str,
    argument: &'static str,
    flags: &'static str,
    /// Instructions with one result.
    values: &'static [&'static str],
    add: &'static str,
    reads_flags: &'static str,
    store: &'static str,
    test: &'static str,
    branch: &'static str,
    jump: &'static str,
    leave: &'static str,
}

const X86: Dialect = Dialect {
    class: "gr64",
    low_half: "sub_32bit",
    argument: "$rdi",
    flags: "$eflags",
    values: &[
        "MOV64ri #",
        "ADD64ri32 %?, #, implicit-def dead $eflags",
        "MOV64rm %?, 1, $noreg, #, $noreg :: (load (s64))",
        "MOV64rm %?, 1, $noreg, #, $noreg :: (volatile load (s64))",
        "MOV64rm %?, 1, $noreg, #, $noreg :: (dereferenceable invariant load (s64))",
    ],
    add: "ADD64rr %?, %?, implicit-def dead $eflags",
    reads_flags: "CMOV64rr %?, %?, 4, implicit $eflags",
    store: "MOV64mr %?, 1, $noreg, #, $noreg, %? :: (store (s64))",
    test: "TEST64rr %?, %?, implicit-def $eflags",
    branch: "JCC_1 %bb.#, 4, implicit $eflags",
    jump: "JMP_1 %bb.#",
    leave: "$rax = COPY %?\nRET64 $rax",
};

const AARCH64: Dialect = Dialect {
    class: "gpr64common",
    low_half: "sub_32",
    argument: "$x0",
    flags: "$nzcv",
    values: &[
        "COPY $xzr",
        "SUBSXri %?, #, 0, implicit-def dead $nzcv",
        "LDRXui %?, # :: (load (s64))",
        "LDRXui %?, # :: (volatile load (s64))",
        "LDRXui %?, # :: (dereferenceable invariant load (s64))",
    ],
    add: "ADDXrr %?, %?",
    reads_flags: "CSELXr %?, %?, 0, implicit $nzcv",
    store: "STRXui %?, %?, # :: (store (s64))",
    test: "$xzr = SUBSXrr %?, %?, implicit-def $nzcv",
    branch: "Bcc 0, %bb.#, implicit $nzcv",
    jump: "B %bb.#",
    leave: "$x0 = COPY %?\nRET_ReallyLR implicit $x0",
};

struct Writer {
    random: Rng,
    dialect: &'static Dialect,
    uses_references: bool,
    register_count: u32,
    /// The registers that may be read here. The instruction that defines `%n` has the number `n + 1`.
    available: Vec<u32>,
    /// The registers that some instruction reads, debug ones aside.
    read: Vec<u32>,
    lines: Vec<String>,
}

impl Writer {
    /// Any register, and often a recent one.
    fn register(&mut self) -> u32 {
        let reach = if self.random.bool() { 3 } else { usize::MAX };
        self.available
            [self.random.usize(self.available.len().saturating_sub(reach)..self.available.len())]
    }

    /// Mostly a register that nothing reads yet, or else the argument: values with few readers sink best.
    fn input(&mut self) -> u32 {
        let unread = self.available.iter().copied().filter(|reg| !self.read.contains(reg));
        let reg = match self.random.u8(..8) {
            0 => self.register(),
            1..4 => 0,
            _ => self.random.choice(unread.collect::<Vec<_>>()).unwrap_or(0),
        };
        self.read.push(reg);
        reg
    }

    fn emit(&mut self, pattern: &str) {
        let mut text = pattern.replace('#', &self.random.u8(..).to_string());
        while text.contains('?') {
            let reg = if text.starts_with("DBG_") { self.register() } else { self.input() };
            text = text.replacen('?', &reg.to_string(), 1);
        }
        self.lines.push(text);
    }

    /// Emits an instruction with a result, which is not yet available.
    fn define(&mut self, pattern: &str) -> u32 {
        let reg = self.register_count;
        self.register_count += 1;
        let (code, memory) = pattern.split_at(pattern.find(" ::").unwrap_or(pattern.len()));
        let number = format!(", debug-instr-number {}", reg + 1);
        let number = if self.uses_references { &number } else { "" };
        self.emit(&format!("%{reg}:{} = {code}{number}{memory}", self.dialect.class));
        reg
    }

    fn assign(&mut self) {
        let variable = self.random.u32(7..10);
        let location = if self.random.u8(..5) == 0 { 11 } else { 10 };
        let parts = ["", "", "", "", "DW_OP_LLVM_fragment, 0, 32", "DW_OP_LLVM_fragment, 32, 32"];
        let part = parts[self.random.usize(..parts.len())];
        let comma = if part.is_empty() { "" } else { ", " };
        let plain =
            |value: &str| format!("DBG_VALUE {value}, $noreg, !{variable}, !DIExpression({part})");
        let text = match self.random.u8(..10) {
            0 => plain("#"),
            1 => plain("$noreg"),
            _ if self.uses_references => format!(
                "DBG_INSTR_REF !{variable}, !DIExpression(DW_OP_LLVM_arg, 0{comma}{part}), dbg-instr-ref({}, 0)",
                self.register() + 1
            ),
            2 => plain(&format!("%?.{}", self.dialect.low_half)),
            3 | 4 => format!(
                "DBG_VALUE_LIST !{variable}, !DIExpression(DW_OP_LLVM_arg, 0, DW_OP_LLVM_arg, 1, \
                 DW_OP_minus, DW_OP_stack_value{comma}{part}), %?, %?"
            ),
            _ => plain("%?"),
        };
        self.emit(&format!("{text}, debug-location !{location}"));
    }

    fn statement(&mut self) {
        let dialect = self.dialect;
        let result = match self.random.u8(..16) {
            0..5 => return self.assign(),
            5 => return self.emit(dialect.store),
            6..9 => self.define("COPY %?"),
            9 => self.define(dialect.add),
            10 => {
                // A temporary with two readers, of which the second kills it.
                let temporary = self.define(dialect.add);
                let first = self.define(&dialect.add.replacen("%?", &format!("%{temporary}"), 1));
                self.available.push(first);
                self.define(&dialect.add.replacen("%?", &format!("killed %{temporary}"), 1))
            }
            _ => {
                let choice = self.random.usize(..dialect.values.len());
                self.define(dialect.values[choice])
            }
        };
        self.available.push(result);
    }
}

/// Mostly forward edges, with some loops, irreducible ones and unreachable blocks among them.
fn random_graph(random: &mut Rng) -> Function {
    let mut graph = Function::new("f", Triple::X86_64_LINUX, Default::default());
    let count = random.u32(3..14);
    for from in 0..count {
        let edge_count =
            if from + 1 == count { 0 } else { [0, 1, 1, 2, 2, 2, 2, 2][random.usize(..8)] };
        let mut target = || match random.u8(..7) {
            0 => random.u32(1..count),
            _ => (from + random.u32(1..4)).min(count - 1),
        };
        let mut edges: Vec<_> = (0..edge_count).map(|_| Edge::to(Block(target()))).collect();
        edges.dedup();
        let block = graph.push_block(BlockAttributes::default(), 0);
        graph.set_successors(block, &edges);
    }
    graph
}

/// A [`module`] with a random function that has copies, loads, stores, PHIs, kill flags,
/// flags that live across blocks, and assignments to whole variables and to fragments.
pub fn random_module(flavour: Flavour, uses_references: bool, seed: u64) -> String {
    let mut random = Rng::with_seed(seed);
    let graph = random_graph(&mut random);
    let cfg = Cfg::new(&graph);
    let dominators = Dominators::new(&graph, &cfg);
    let dialect = if flavour == Flavour::X86 { &X86 } else { &AARCH64 };
    let (available, read, lines) = (vec![0], Vec::new(), Vec::new());
    let mut writer =
        Writer { random, dialect, uses_references, register_count: 0, available, read, lines };

    let mut texts = vec![String::new(); graph.block_count()];
    let mut available_at_end = vec![vec![0]; graph.block_count()];
    let mut phis = Vec::new();
    let unreachable = graph.blocks().filter(|&block| cfg.position(block).is_none());
    for block in cfg.order().iter().copied().chain(unreachable) {
        let above = dominators.parent(block).unwrap_or_default();
        writer.available = available_at_end[above.index()].clone();
        let targets: Vec<_> = graph.successors(block).iter().map(|edge| edge.to.0).collect();
        let names: Vec<_> = targets.iter().map(|to| format!("%bb.{to}")).collect();
        writer.lines.push(format!("bb.{}:\nsuccessors: {}", block.0, names.join(", ")));
        match *cfg.predecessors(block) {
            [] if block == Block(0) => {
                writer.lines.push(format!("liveins: {}", dialect.argument));
                writer.define(&format!("COPY {}", dialect.argument));
            }
            [only] if graph.successors(only).len() == 2 && writer.random.u8(..4) == 0 => {
                writer.lines.push(format!("liveins: {}", dialect.flags));
                let selected = writer.define(dialect.reads_flags);
                writer.available.push(selected);
            }
            [_, ..] if writer.random.bool() => {
                let merged = writer.define("PHI INCOMING");
                writer.available.push(merged);
                phis.push(block);
            }
            _ => {}
        }
        for _ in 0..writer.random.u32(..12) {
            writer.statement();
        }
        if targets.len() < 2 {
            (0..writer.random.u8(..4)).for_each(|_| writer.emit(dialect.store));
        }
        if let [taken, _] = targets[..] {
            writer.emit(dialect.test);
            writer.emit(&dialect.branch.replace('#', &taken.to_string()));
        }
        let jump = targets.last().map(|to| dialect.jump.replace('#', &to.to_string()));
        writer.emit(jump.as_deref().unwrap_or(dialect.leave));
        texts[block.index()] = std::mem::take(&mut writer.lines).join("\n");
        available_at_end[block.index()] = writer.available.clone();
    }
    for block in phis {
        let incoming = cfg.predecessors(block).iter().map(|from| {
            writer.available = available_at_end[from.index()].clone();
            format!("%{}, %bb.{}", writer.input(), from.0)
        });
        let incoming = incoming.collect::<Vec<_>>().join(", ");
        texts[block.index()] = texts[block.index()].replace("INCOMING", &incoming);
    }
    module(flavour, uses_references, &texts.join("\n"))
}
