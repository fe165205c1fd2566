//! A set of functions that share their source files and types, and can call each other by name.

use std::sync::Arc;

use gimli::DwLang;

use super::debug::{Position, Scalar, SharedDebug};
use super::forms::{Forms, Pending};
use super::live_ins::Exposure;
use super::pools::{Definition, PLAIN_REFERENCE, Pools, RecordedFunction};
use super::{FunctionBuilder, Loader};
use crate::debug::{File, Member, Metadata, Node, SourceError, Type};
use crate::ir::{Function, InstFlags, StoredOperand, Str, Strings};
use crate::table::{Id, ListInterner, ids_in};
use crate::target::Triple;
use crate::{ids, mir};

ids! {
    /// A finished function of a [`Program`], counted from 0.
    pub struct FunctionId;
    pub(super) struct ConstantId;
}

/// The names of a [`Program`]'s functions, for whatever outlives the program. Copying them hashes nothing.
#[derive(Clone, Debug, Default)]
pub struct FunctionNames {
    /// The names of other symbols are here too.
    pub(super) strings: Strings,
    names: Vec<Str>,
    /// By string.
    ids: Vec<Option<FunctionId>>,
}

impl FunctionNames {
    /// The function of this name.
    pub fn find(&self, name: &str) -> Option<FunctionId> {
        self.named(self.strings.find(name)?)
    }

    /// A function's name.
    ///
    /// # Panics
    /// If there is no such function.
    pub fn name(&self, id: FunctionId) -> &str {
        &self.strings[self.names[id.index()]]
    }

    pub(super) fn named(&self, name: Str) -> Option<FunctionId> {
        *self.ids.get(name.index())?
    }
}

/// The finished functions.
#[derive(Clone, Debug, Default)]
pub(super) struct Functions {
    pub list: Vec<RecordedFunction>,
    pub names: FunctionNames,
}

impl Functions {
    pub fn add(&mut self, function: RecordedFunction) -> FunctionId {
        let (id, FunctionNames { names, ids, .. }) =
            (FunctionId::new(self.list.len()), &mut self.names);
        ids.resize(ids.len().max(function.name.index() + 1), None);
        ids[function.name.index()] = Some(id);
        names.push(function.name);
        self.list.push(function);
        id
    }

    fn clear(&mut self) {
        self.list.clear();
        self.names.strings.clear();
        self.names.names.clear();
        self.names.ids.clear();
    }
}

/// Buffers that a [`FunctionBuilder`] borrows.
#[derive(Clone, Debug, Default)]
pub(super) struct Scratch {
    /// The explicit operands of the instructions that are being put together, innermost last.
    pub operands: Vec<Pending>,
    /// The same for their implicit operands and masks.
    pub trailing: Vec<StoredOperand>,
    /// The payloads that are too wide for the function's operands.
    pub wide: Vec<u64>,
    /// By virtual register.
    pub definitions: Vec<Definition>,
    /// The constants of the function, whose ids count from 1.
    pub constants: ListInterner<ConstantId, u64>,
    pub exposure: Exposure,
    pub forms: Forms,
    /// The position at which each open scope was entered.
    pub scopes: Vec<Position>,
}

/// Functions for one target, to be compiled as one batch.
#[derive(Clone, Debug)]
pub struct Program {
    triple: Triple,
    pub(super) pools: Pools,
    pub(super) functions: Functions,
    pub(super) metadata: Arc<Metadata>,
    shared: SharedDebug,
    scratch: Scratch,
}

impl Program {
    /// A program with no functions. [`Triple::HOST`] is the target for a JIT.
    pub fn new(triple: Triple) -> Self {
        let (pools, functions, metadata, shared, scratch) = Default::default();
        Self { triple, pools, functions, metadata, shared, scratch }
    }

    /// Forgets every function, file and type, and keeps memory for the next batch.
    pub fn clear(&mut self) {
        self.pools.clear();
        self.functions.clear();
        self.shared = SharedDebug::default();
        match Arc::get_mut(&mut self.metadata) {
            Some(metadata) => metadata.clear(),
            None => self.metadata = Arc::default(),
        }
    }

    /// Starts a function, in its entry block.
    pub fn function(&mut self, name: &str) -> FunctionBuilder<'_> {
        let (name, rows) = (self.functions.names.strings.intern(name), self.pools.open());
        self.pools.blocks.push(rows.insts.start);
        if self.pools.expressions.id_count() == 1 {
            self.pools.expressions.intern(&PLAIN_REFERENCE.1);
        }
        self.scratch.operands.clear();
        self.scratch.trailing.clear();
        self.scratch.wide.clear();
        self.scratch.definitions.clear();
        self.scratch.scopes.clear();
        self.scratch.constants.clear();
        self.scratch.exposure.start(self.triple.target());
        FunctionBuilder {
            triple: self.triple,
            target: self.triple.target(),
            pools: &mut self.pools,
            metadata: Arc::make_mut(&mut self.metadata),
            functions: &mut self.functions,
            scratch: &mut self.scratch,
            function: RecordedFunction { name, rows, ..RecordedFunction::default() },
            position: Position::in_file(self.shared.file),
            shared: &mut self.shared,
            flags: InstFlags::empty(),
            highest_number: 0,
            error: None,
        }
    }

    /// What its functions run on.
    pub fn triple(&self) -> Triple {
        self.triple
    }

    /// Its finished functions, in order.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = FunctionId> + use<> {
        ids_in(0..self.functions.list.len())
    }

    /// The finished function of this name.
    pub fn find(&self, name: &str) -> Option<FunctionId> {
        self.names().find(name)
    }

    /// The names of its finished functions.
    pub fn names(&self) -> &FunctionNames {
        &self.functions.names
    }

    /// A function's name.
    ///
    /// # Panics
    /// If the program has no such function.
    pub fn name(&self, id: FunctionId) -> &str {
        self.names().name(id)
    }

    /// How many instructions a function was given.
    ///
    /// # Panics
    /// If the program has no such function.
    pub fn inst_count(&self, id: FunctionId) -> usize {
        self.functions.list[id.index()].rows.insts.range().len()
    }

    /// Every function as a [`Function`]. A [`Loader`] makes one at a time, in reused memory.
    pub fn to_functions(&self) -> Vec<Function> {
        let mut loader = Loader::default();
        let load = |id| {
            let mut function = Function::new("", self.triple, self.metadata.clone());
            loader.load(self, id, &mut function);
            function
        };
        self.functions().map(load).collect()
    }

    /// The program as a MIR file that both mirecs and llc read, for a bug report or a test.
    pub fn to_mir(&self) -> String {
        mir::print_standalone(&self.to_functions())
    }
}

/// Source files and types.
impl Program {
    /// The files, types, scopes and variables of all its functions.
    pub fn metadata(&self) -> &Arc<Metadata> {
        &self.metadata
    }

    /// Names the source file of the functions that are started from now on.
    ///
    /// A debugger looks for a relative path in its own working directory.
    pub fn file(&mut self, path: &str) -> File {
        self.shared.file = Arc::make_mut(&mut self.metadata).add_file(".", path);
        self.shared.file
    }

    /// Names the language, which decides how a debugger reads expressions, and the front end. The default is C.
    pub fn set_language(&mut self, language: DwLang, producer: &str) {
        Arc::make_mut(&mut self.metadata).set_language(language, producer);
    }

    /// A scalar type, to build others from.
    pub fn scalar(&mut self, scalar: Scalar) -> Node {
        self.shared.scalar(Arc::make_mut(&mut self.metadata), scalar)
    }

    /// Adds a type.
    pub fn add_type(&mut self, ty: Type) -> Result<Node, SourceError> {
        Arc::make_mut(&mut self.metadata).add_type(ty)
    }

    /// Gives a [`Type::Record`] its size and members.
    pub fn define_record(
        &mut self,
        record: Node,
        bytes: u32,
        members: &[Member],
    ) -> Result<(), SourceError> {
        Arc::make_mut(&mut self.metadata).define_record(record, bytes, members)
    }
}
