//! One function's DWARF entries, lists, line rows and unwind directives.

mod calls;
mod exceptions;
mod expression;
mod lines;
mod scopes;
mod unwind;
mod variables;

use mirecs_engine::debug::{DebugLoc, Declaration, Node, ScopeKind, Source, Traits};
use mirecs_engine::ir::Function;
use mirecs_engine::mir::Handlers;

use super::Description;
use super::entries::{Attribute, Blank, Patched, Sections, holds_names, signature};
use crate::Diagnostic;
use crate::encode::Code;
use crate::live_debug_values::Locations;
use scopes::{Instance, ScopeId, Scopes};
pub(super) use unwind::entry_cfa;
use variables::{Variables, Whereabouts};

/// The rule that these diagnostics name.
const RULE: &str = "object";

/// Describes functions. It holds only scratch memory, so keep one for each thread.
#[derive(Debug, Default)]
pub struct Describer {
    unwinder: unwind::Unwinder,
    scopes: Scopes,
    variables: Variables,
    calls: calls::Calls,
    /// The scopes whose entries are to come, and `None` for the end of each one's children.
    pending: Vec<Option<ScopeId>>,
}

/// The function that is being described.
#[derive(Clone, Copy)]
struct Subject<'a> {
    function: &'a Function,
    code: &'a Code,
    source: &'a Source,
    subprogram: Node,
    declaration: &'a Declaration,
}

impl<'a> Subject<'a> {
    /// `None` for a function that has no debug information.
    fn new(function: &'a Function, code: &'a Code) -> Option<Self> {
        let (source, subprogram) = (function.metadata.source()?, function.subprogram?);
        function.metadata.scope(subprogram).filter(|_| !code.bytes.is_empty())?;
        let declaration = source.declaration(subprogram)?;
        (!declaration.traits.contains(Traits::UNDESCRIBED)).then_some(Self {
            function,
            code,
            source,
            subprogram,
            declaration,
        })
    }

    fn code_bytes(&self) -> u32 {
        self.code.bytes.len() as u32
    }
}

impl Describer {
    /// Describes a function that was encoded as `code`, reusing the memory of `description`.
    ///
    /// Without `locations`, every variable is optimised out. Without [`Source`] metadata there are only unwind tables.
    ///
    /// # Errors
    /// If a call-frame directive cannot be written, or if there is a landing pad that `handlers` lack.
    pub fn describe(
        &mut self,
        function: &Function,
        code: &Code,
        locations: Option<&Locations>,
        handlers: Option<&Handlers>,
        description: &mut Description,
    ) -> Result<(), Diagnostic> {
        let Description { code_bytes, sections, symbols, lines, unwinding, exceptions } =
            description;
        *code_bytes = code.bytes.len() as u32;
        sections.all_mut().into_iter().for_each(Patched::clear);
        symbols.clear();
        lines.clear();
        unwinding.clear();
        self.unwinder.translate(function, code, unwinding)?;
        *exceptions = exceptions::table(function, code, handlers, symbols)?;
        let Some(subject) = Subject::new(function, code) else { return Ok(()) };

        self.scopes.start(subject);
        self.calls.clear();
        lines::walk(subject, lines, &mut self.scopes, &mut self.calls);
        self.scopes.finish(subject.code_bytes());
        self.variables.translate(subject, locations);

        self.subprogram(subject, locations, sections);
        self.pending.extend(self.scopes.children(ScopeId::ROOT).iter().rev().copied().map(Some));
        while let Some(next) = self.pending.pop() {
            let Some(scope) = next else {
                sections.entries.close();
                continue;
            };
            self.inner_scope(subject, scope, sections);
            self.pending.push(None);
            self.pending.extend(self.scopes.children(scope).iter().rev().copied().map(Some));
        }
        self.calls.write(subject, &mut sections.entries, symbols);
        sections.entries.close();
        Ok(())
    }

    fn subprogram(&mut self, subject: Subject, locations: Option<&Locations>, out: &mut Sections) {
        let Subject { function, source, subprogram, declaration, .. } = subject;
        let ty = declaration.ty.and_then(|ty| source.declaration(ty));
        let (result, parameters) = signature(source, ty);
        let home = declaration.scope.and_then(|scope| source.declaration(scope));
        // A qualified name comes from the place of an entry among the shared ones.
        let is_qualified =
            declaration.related.is_some() || home.is_some_and(|home| holds_names(home.tag));

        let mut entry = out.entries.entry(gimli::DW_TAG_subprogram);
        if is_qualified {
            entry.blank(Attribute::Origin, Blank::Node(subprogram));
        } else {
            entry.text(Attribute::Name, function.metadata.name(subprogram));
            entry.text(Attribute::LinkageName, &source.strings[declaration.linkage_name]);
            entry.node(Attribute::Type, source, result);
            entry.position(declaration);
        }
        entry.code(0, subject.code_bytes());
        match self.variables.frame_base(subject, locations, &mut out.location_lists) {
            Whereabouts::Everywhere(base) => entry.expression(Attribute::FrameBase, base),
            Whereabouts::List(list) => entry.blank(Attribute::FrameBaseList, list),
            Whereabouts::Nowhere => {}
        }
        if !is_qualified {
            entry.flag(Attribute::IsPrototyped, declaration.traits.contains(Traits::PROTOTYPED));
            entry.flag(Attribute::IsExternal, !declaration.traits.contains(Traits::LOCAL));
        }
        entry.flag(Attribute::ListsAllCalls, true);
        entry.open();
        self.variables_of(subject, ScopeId::ROOT, out);
        if parameters.last() == Some(&None) {
            out.entries.entry(gimli::DW_TAG_unspecified_parameters).end();
        }
    }

    /// Writes a lexical block or an inlined call, with its variables.
    fn inner_scope(&mut self, subject: Subject, scope: ScopeId, out: &mut Sections) {
        let Subject { function, source, .. } = subject;
        let Instance { node, inlined_at } = self.scopes.instance(scope);
        let is_call =
            function.metadata.scope(node).is_some_and(|scope| scope.kind == ScopeKind::Subprogram);
        let tag =
            if is_call { gimli::DW_TAG_inlined_subroutine } else { gimli::DW_TAG_lexical_block };
        let mut entry = out.entries.entry(tag);
        entry.node(Attribute::Origin, source, is_call.then_some(node));
        match self.scopes.ranges(scope) {
            &[(from, to)] => entry.code(from, to),
            ranges => entry.blank(Attribute::Ranges, out.range_lists.range_list(ranges)),
        }
        if let Some(call) = function.location(if is_call { inlined_at } else { DebugLoc::NONE }) {
            entry.blank(Attribute::CallFile, Blank::File(lines::file_of(source, call.scope)));
            entry.number(Attribute::CallLine, call.line);
            entry.number(Attribute::CallColumn, call.column);
        }
        entry.open();
        self.variables_of(subject, scope, out);
    }

    /// An inlined call names its own variables, so that no other function has to be seen first.
    fn variables_of(&mut self, subject: Subject, scope: ScopeId, out: &mut Sections) {
        let (metadata, source) = (&*subject.function.metadata, subject.source);
        let instance = self.scopes.instance(scope);
        let ranges = self.scopes.ranges(scope);
        let extent = (ranges[0].0, ranges[ranges.len() - 1].1);
        for &node in metadata.variables_in(instance.node) {
            let (Some(variable), Some(declaration)) =
                (metadata.variable(node), source.declaration(node))
            else {
                continue;
            };
            let mut entry = out.entries.entry(match variable.argument {
                0 => gimli::DW_TAG_variable,
                _ => gimli::DW_TAG_formal_parameter,
            });
            entry.text(Attribute::Name, &metadata.strings[variable.name]);
            entry.node(Attribute::Type, source, declaration.ty);
            entry.position(declaration);
            let instance = Instance { node, ..instance };
            let is_long_double = variable.bits == 128 && is_float(source, declaration.ty);
            match self.variables.locate(
                instance,
                variable.bits,
                is_long_double,
                extent,
                &mut out.location_lists,
            ) {
                Whereabouts::Everywhere(place) => entry.expression(Attribute::Location, place),
                Whereabouts::List(list) => entry.blank(Attribute::LocationList, list),
                Whereabouts::Nowhere => {}
            }
            entry.flag(Attribute::IsArtificial, declaration.traits.contains(Traits::ARTIFICIAL));
            entry.end();
        }
    }
}

/// Whether a type is a floating-point one, under a few typedefs and qualifiers.
fn is_float(source: &Source, ty: Option<Node>) -> bool {
    const MOST_NAMES: usize = 16;
    let declared = |ty: Option<Node>| source.declaration(ty?);
    let types = std::iter::successors(declared(ty), |found| match found.tag {
        gimli::DW_TAG_typedef | gimli::DW_TAG_const_type | gimli::DW_TAG_volatile_type => {
            declared(found.ty)
        }
        _ => None,
    });
    types.take(MOST_NAMES).any(|found| found.encoding == gimli::DW_ATE_float)
}
