//! Source lines, scopes, inlined calls and the declarations of variables.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::FunctionBuilder;
use super::pools::RecordedLocal;
use crate::debug::{self, DebugLoc, File, Metadata, Node, SourceError, Type};

/// A source variable, in one instance of its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Local(pub(super) u32);

macro_rules! scalars {
    ($($variant:ident = $name:literal, $bytes:literal, $encoding:ident;)+) => {
        /// A type that needs no declaring.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Scalar {
            $(#[doc = concat!("A debugger calls it `", $name, "`.")] $variant,)+
        }

        const SCALARS: &[Type] =
            &[$(Type::Base { name: $name, bytes: $bytes, encoding: gimli::$encoding }),+];
    };
}

scalars! {
    Bool = "bool", 1, DW_ATE_boolean;
    I8 = "i8", 1, DW_ATE_signed;
    I16 = "i16", 2, DW_ATE_signed;
    I32 = "i32", 4, DW_ATE_signed;
    I64 = "i64", 8, DW_ATE_signed;
    U8 = "u8", 1, DW_ATE_unsigned;
    U16 = "u16", 2, DW_ATE_unsigned;
    U32 = "u32", 4, DW_ATE_unsigned;
    U64 = "u64", 8, DW_ATE_unsigned;
    F32 = "f32", 4, DW_ATE_float;
    F64 = "f64", 8, DW_ATE_float;
}

/// The type of a variable: a [`Scalar`], or a [`Node`] from [`Program::add_type`](super::Program::add_type).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum SourceType {
    Scalar(Scalar),
    Declared(Node),
}

impl From<Scalar> for SourceType {
    fn from(scalar: Scalar) -> Self {
        Self::Scalar(scalar)
    }
}

impl From<Node> for SourceType {
    fn from(node: Node) -> Self {
        Self::Declared(node)
    }
}

/// What one function of a program leaves for the next.
#[derive(Clone, Debug, Default)]
pub(super) struct SharedDebug {
    pub file: File,
    scalars: [Option<Node>; SCALARS.len()],
    /// By the type of the result.
    signatures: FxHashMap<Node, Node>,
}

impl SharedDebug {
    pub fn scalar(&mut self, metadata: &mut Metadata, scalar: Scalar) -> Node {
        let add = || metadata.add_type(SCALARS[scalar as usize]).expect("it names no other type");
        *self.scalars[scalar as usize].get_or_insert_with(add)
    }

    fn signature(&mut self, metadata: &mut Metadata, result: Node) -> Result<Node, SourceError> {
        let subroutine = Type::Subroutine { result: Some(result), parameters: &[] };
        Ok(match self.signatures.entry(result) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(place) => *place.insert(metadata.add_type(subroutine)?),
        })
    }
}

/// Where in the source the next instruction is.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Position {
    file: File,
    line: u32,
    column: u32,
    /// The innermost scope. There is none until the function first speaks of its source.
    scope: Option<Node>,
    /// The function, inlined or not, that the scope is in.
    subprogram: Node,
    inlined_at: DebugLoc,
    /// How many parameters that function has declared.
    parameters: u16,
    /// The node for all this, once something has needed it.
    location: DebugLoc,
}

impl Position {
    pub fn in_file(file: File) -> Self {
        Self { file, ..Self::default() }
    }

    fn declaration(&self) -> debug::Position {
        debug::Position { file: self.file, line: self.line }
    }
}

/// Source lines, scopes and variables.
impl FunctionBuilder<'_> {
    /// Puts the instructions that follow on a line of the source. The first line given is the function's own.
    #[inline]
    #[track_caller]
    pub fn line(&mut self, line: u32) {
        self.line_and_column(line, 0);
    }

    /// [`Self::line`] with a column, counted from 1.
    #[track_caller]
    pub fn line_and_column(&mut self, line: u32, column: u32) {
        // LLVM's columns have 16 bits, and 0 is an unknown one.
        let column = if column > u16::MAX.into() { 0 } else { column };
        let position = &mut self.position;
        if (position.line, position.column) != (line, column) {
            (position.line, position.column, position.location) = (line, column, DebugLoc::NONE);
        }
        self.scope();
    }

    /// Opens a lexical block, which lasts until [`Self::leave`].
    #[track_caller]
    pub fn enter_scope(&mut self) {
        let parent = self.scope();
        let block = self.metadata.add_block(parent, self.position.declaration());
        let scope = Some(self.described(block));
        self.scratch.scopes.push(self.position);
        self.position = Position { scope, location: DebugLoc::NONE, ..self.position };
    }

    /// Opens the body of a function that is inlined at the current line, and was declared at `line` of `file`.
    ///
    /// Until [`Self::leave`], lines and parameters are that function's, and a debugger shows a frame for it.
    #[track_caller]
    pub fn enter_inlined(&mut self, name: &str, file: File, line: u32) {
        self.scope();
        let inlined_at = self.current_location();
        self.scratch.scopes.push(self.position);
        self.position = Position { line, inlined_at, ..Position::in_file(file) };
        let subprogram = self.metadata.add_subprogram(name, self.position.declaration(), None);
        self.position.subprogram = self.described(subprogram);
        self.position.scope = Some(self.position.subprogram);
    }

    /// Closes the innermost block or inlined call, and goes back to the line at which it was opened.
    #[track_caller]
    pub fn leave(&mut self) {
        match self.scratch.scopes.pop() {
            Some(outer) => self.position = outer,
            None => self.fail("there is no scope or inlined call to leave"),
        }
    }

    /// Declares a variable in the innermost scope. It has no value until [`Self::assign`] gives it one.
    #[track_caller]
    pub fn variable(&mut self, name: &str, ty: impl Into<SourceType>) -> Local {
        self.declare(name, ty.into(), 0)
    }

    /// Declares the next parameter of the function, or of the inlined call, outside any of its blocks.
    #[track_caller]
    pub fn parameter(&mut self, name: &str, ty: impl Into<SourceType>) -> Local {
        if self.scope() != self.position.subprogram {
            self.fail(format!("the parameter '{name}' is declared inside a lexical block"));
        }
        match self.position.parameters.checked_add(1) {
            Some(count) => self.position.parameters = count,
            None => self.fail(format!("a function has at most {} parameters", u16::MAX)),
        }
        self.declare(name, ty.into(), self.position.parameters)
    }

    /// Declares the type that the function, or the inlined call, returns. Without one it is void.
    #[track_caller]
    pub fn result_type(&mut self, ty: impl Into<SourceType>) {
        self.scope();
        let result = self.type_node(ty.into());
        let signature = self.shared.signature(self.metadata, result);
        let signature = self.described(signature);
        if self.error.is_none() {
            self.metadata.set_signature(self.position.subprogram, signature);
        }
    }

    #[track_caller]
    fn declare(&mut self, name: &str, ty: SourceType, argument: u16) -> Local {
        let (scope, ty) = (self.scope(), self.type_node(ty));
        let node = self.metadata.add_variable(name, scope, argument, ty, self.position.line);
        let (node, declared_at) = (self.described(node), self.current_location());
        self.pools.locals.push(RecordedLocal { node, declared_at });
        Local(self.pools.locals.len() as u32 - 1)
    }

    fn type_node(&mut self, ty: SourceType) -> Node {
        match ty {
            SourceType::Scalar(scalar) => self.shared.scalar(self.metadata, scalar),
            SourceType::Declared(node) => node,
        }
    }

    /// The innermost scope. The function's own is made when it is first needed.
    #[inline]
    #[track_caller]
    fn scope(&mut self) -> Node {
        if let Some(scope) = self.position.scope {
            return scope;
        }
        let name = &self.functions.names.strings[self.function.name];
        let subprogram = self.metadata.add_subprogram(name, self.position.declaration(), None);
        let subprogram = self.described(subprogram);
        (self.position.subprogram, self.position.scope) = (subprogram, Some(subprogram));
        self.function.subprogram = Some(subprogram);
        subprogram
    }

    #[inline(always)]
    #[track_caller]
    pub(super) fn current_location(&mut self) -> DebugLoc {
        if let (DebugLoc::NONE, Some(scope)) = (self.position.location, self.position.scope) {
            self.add_location(scope);
        }
        self.position.location
    }

    #[inline(never)]
    #[track_caller]
    fn add_location(&mut self, scope: Node) {
        let Position { line, column, inlined_at, .. } = self.position;
        let location = self.metadata.add_location(line, column, scope, inlined_at);
        self.position.location = self.described(location);
    }

    /// After an error the function has failed, so the default that stands in is never read.
    #[inline]
    #[track_caller]
    fn described<T: Default>(&mut self, outcome: Result<T, SourceError>) -> T {
        self.accept(outcome.map_err(|error| error.to_string())).unwrap_or_default()
    }
}
