// Prints one target's instruction and register facts, as LLVM 22 holds them, in the
// line format that engine/build/description.rs reads. See docs/targets.md.
//
// This is C++ because LLVM's C API exposes none of these tables.

#include "llvm/ADT/StringExtras.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/CodeGen/RegisterBank.h"
#include "llvm/CodeGen/RegisterBankInfo.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetRegisterInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/MCInst.h"
#include "llvm/MC/MCInstPrinter.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <map>

using namespace llvm;

namespace {

/// An empty function, through which LLVM answers questions about a target.
struct Sample {
  LLVMContext Context;
  Module M{"sample", Context};
  std::unique_ptr<TargetMachine> TM;
  std::unique_ptr<MachineModuleInfo> MMI;
  MachineFunction *MF;

  explicit Sample(const Twine &Name) {
    Triple TT(Name.str());
    std::string Error;
    // With every register file switched on, only registers that no function may use are reserved.
    const char *Features = TT.isX86() ? "+avx512f,+egpr,+amx-tile" : "+sve2,+sme2";
    TM.reset(TargetRegistry::lookupTarget(TT, Error)
                 ->createTargetMachine(TT, "", Features, TargetOptions(), std::nullopt));
    M.setDataLayout(TM->createDataLayout());
    MMI = std::make_unique<MachineModuleInfo>(TM.get());
    auto *Type = FunctionType::get(Type::getVoidTy(Context), false);
    MF = &MMI->getOrCreateMachineFunction(
        *Function::Create(Type, Function::ExternalLinkage, "f", M));
    // Until this is known, AArch64 assumes a frame pointer, which leaf functions may allocate.
    MF->getFrameInfo().setMaxCallFrameSize(0);
  }
  const TargetInstrInfo &instructions() const { return *MF->getSubtarget().getInstrInfo(); }
  const TargetRegisterInfo &registers() const { return *MF->getSubtarget().getRegisterInfo(); }
};

/// One field holding numbers separated by commas; `-` when empty.
struct List {
  std::string Text;
  List &add(int64_t Value) {
    Text += (Text.empty() ? "" : ",") + std::to_string(Value);
    return *this;
  }
  template <class Range> static List of(const Range &Values) {
    List Result;
    for (auto Value : Values)
      Result.add(static_cast<unsigned>(Value));
    return Result;
  }
};

raw_ostream &operator<<(raw_ostream &OS, const List &L) {
  return OS << (L.Text.empty() ? "-" : L.Text);
}

template <class... Fields> std::string fields(const Fields &...Values) {
  std::string Text;
  raw_string_ostream OS(Text);
  ((OS << ' ' << Values), ...);
  return Text;
}

template <class... Fields> void record(StringRef Kind, const Fields &...Values) {
  outs() << Kind << fields(Values...) << '\n';
}

/// The width that Intel syntax gives an x86 instruction's memory operand, or 0.
unsigned memoryBytes(const Sample &S, MCInstPrinter &Printer, const MCInstrDesc &Desc) {
  auto IsMemory = [](const MCOperandInfo &Op) { return Op.OperandType == MCOI::OPERAND_MEMORY; };
  if (Desc.isPseudo() || count_if(Desc.operands(), IsMemory) != 5)
    return 0;
  MCInst Inst;
  Inst.setOpcode(Desc.getOpcode());
  for (const MCOperandInfo &Op : Desc.operands()) {
    int Class = S.instructions().getOpRegClassID(Op);
    Inst.addOperand(Class < 0
                        ? MCOperand::createImm(1)
                        : MCOperand::createReg(S.registers().getRegClass(Class)->getRegister(0)));
  }
  std::string Text;
  raw_string_ostream OS(Text);
  Printer.printInst(&Inst, 0, "", S.MF->getSubtarget(), OS);
  const std::pair<const char *, unsigned> Widths[] = {
      {"zmmword ptr", 64}, {"ymmword ptr", 32}, {"xmmword ptr", 16}, {"tbyte ptr", 10},
      {"qword ptr", 8},    {"dword ptr", 4},    {"word ptr", 2},     {"byte ptr", 1}};
  for (auto [Keyword, Bytes] : Widths)
    if (StringRef(Text).contains(Keyword))
      return Bytes;
  return 0;
}

void dumpOpcodes(const Sample &S) {
  const TargetInstrInfo &TII = S.instructions();
  const TargetMachine &TM = *S.TM;
  std::unique_ptr<MCInstPrinter> Intel;
  if (TM.getTargetTriple().isX86())
    Intel.reset(TM.getTarget().createMCInstPrinter(TM.getTargetTriple(), 1, *TM.getMCAsmInfo(),
                                                   TII, S.registers()));
  std::map<std::string, size_t> Shapes;
  for (unsigned Opcode = 0; Opcode < TII.getNumOpcodes(); ++Opcode) {
    const MCInstrDesc &Desc = TII.get(Opcode);
    List Operands;
    for (auto [Index, Op] : enumerate(Desc.operands()))
      Operands.add(Op.OperandType)
          .add(TII.getOpRegClassID(Op))
          .add(Desc.getOperandConstraint(Index, MCOI::TIED_TO))
          .add((Op.Flags & ~(1 << MCOI::LookupRegClassByHwMode)) |
               (Desc.getOperandConstraint(Index, MCOI::EARLY_CLOBBER) >= 0));
    std::string Shape = fields(utohexstr(Desc.Flags), Desc.getNumDefs(), Desc.getSize(),
                               Intel ? memoryBytes(S, *Intel, Desc) : 0, Operands,
                               List::of(Desc.implicit_uses()), List::of(Desc.implicit_defs()));
    auto [Entry, IsNew] = Shapes.try_emplace(Shape, Shapes.size());
    if (IsNew)
      outs() << "shape" << Shape << '\n';
    record("op", TII.getName(Opcode), Entry->second, utohexstr(Desc.TSFlags));
  }
  for (auto [Value, Name] : TII.getSerializableDirectMachineOperandTargetFlags())
    record("direct-flag", Name, Value);
  for (auto [Value, Name] : TII.getSerializableBitmaskMachineOperandTargetFlags())
    record("bitmask-flag", Name, Value);
  for (auto [Value, Name] : TII.getSerializableMachineMemOperandTargetFlags())
    record("memory-flag", Name, unsigned(Value));
}

void dumpRegisters(const Sample &S) {
  const TargetRegisterInfo &TRI = S.registers();
  record("reg", "noreg", 0, -1, 0, 0, List(), List());
  for (unsigned Reg = 1; Reg < TRI.getNumRegs(); ++Reg) {
    List Subs;
    for (MCSubRegIndexIterator Sub(Reg, &TRI); Sub.isValid(); ++Sub)
      Subs.add(Sub.getSubRegIndex()).add(Sub.getSubReg().id());
    // x86 marks a register with no DWARF number as 2^32 - 2.
    int Dwarf = std::max<int>(TRI.getDwarfRegNum(Reg, false), -1);
    record("reg", StringRef(TRI.getName(Reg)).lower(), TRI.getEncodingValue(Reg), Dwarf,
           int(TRI.isConstantPhysReg(Reg)), int(TRI.isArtificial(Reg)),
           List::of(TRI.regunits(Reg)), Subs);
  }
  for (unsigned Dwarf = 0; Dwarf < 256; ++Dwarf)
    if (auto Reg = TRI.getLLVMRegNum(Dwarf, false))
      record("dwarf", Dwarf, Reg->id());

  record("index", "-", 0, 0, 0, List());
  for (unsigned Outer = 1; Outer < TRI.getNumSubRegIndices(); ++Outer) {
    // LLVM's table holds arbitrary entries for pairs that never occur, so keep those that do.
    std::map<unsigned, unsigned> Composed;
    for (unsigned Reg = 1; Reg < TRI.getNumRegs(); ++Reg)
      if (MCRegister Sub = TRI.getSubReg(Reg, Outer))
        for (MCSubRegIndexIterator Inner(Sub, &TRI); Inner.isValid(); ++Inner)
          Composed[Inner.getSubRegIndex()] = TRI.composeSubRegIndices(Outer, Inner.getSubRegIndex());
    List Pairs;
    for (auto [Inner, Result] : Composed)
      Pairs.add(Inner).add(Result);
    record("index", TRI.getSubRegIndexName(Outer), TRI.getSubRegIdxOffset(Outer),
           TRI.getSubRegIdxSize(Outer), utohexstr(TRI.getSubRegIndexLaneMask(Outer).getAsInteger()),
           Pairs);
  }

  for (auto [Mask, Name] : zip(TRI.getRegMasks(), TRI.getRegMaskNames()))
    record("mask", StringRef(Name).lower(), List::of(ArrayRef(Mask, (TRI.getNumRegs() + 31) / 32)));
}

void dumpClasses(const Sample &S) {
  const TargetRegisterInfo &TRI = S.registers();
  for (const TargetRegisterClass *Class : TRI.regclasses()) {
    List Subclasses, ByIndex;
    for (const TargetRegisterClass *Other : TRI.regclasses())
      if (Class->hasSubClassEq(Other))
        Subclasses.add(Other->getID());
    for (unsigned Index = 1; Index < TRI.getNumSubRegIndices(); ++Index)
      if (const TargetRegisterClass *With = TRI.getSubClassWithSubReg(Class, Index)) {
        const TargetRegisterClass *Part = TRI.getSubRegisterClass(Class, Index);
        ByIndex.add(Index).add(With->getID()).add(Part ? int(Part->getID()) : -1);
      }
    record("class", StringRef(TRI.getRegClassName(Class)).lower(),
           TRI.getRegSizeInBits(*Class).getKnownMinValue(), TRI.getSpillSize(*Class),
           int(Class->isAllocatable()),
           TRI.getLargestLegalSuperClass(Class, *S.MF)->getID(), List::of(Class->getRegisters()),
           Subclasses, ByIndex);
  }
  const RegisterBankInfo &Banks = *S.MF->getSubtarget().getRegBankInfo();
  for (unsigned Bank = 0; Bank < Banks.getNumRegBanks(); ++Bank)
    record("bank", StringRef(Banks.getRegBank(Bank).getName()).lower());
}

void dumpAbi(StringRef Format, const Sample &S) {
  List Saved;
  for (const MCPhysReg *Reg = S.registers().getCalleeSavedRegs(S.MF); *Reg; ++Reg)
    Saved.add(*Reg);
  BitVector Reserved = S.registers().getReservedRegs(*S.MF);
  record("abi", Format, List::of(Reserved.set_bits()), Saved);
}

} // namespace

int main(int Count, char **Arguments) {
  StringRef Arch = Count == 2 ? Arguments[1] : "";
  if (Arch != "x86_64" && Arch != "aarch64") {
    errs() << "usage: dump-target x86_64|aarch64\n";
    return 2;
  }
  InitializeAllTargetInfos();
  InitializeAllTargets();
  InitializeAllTargetMCs();

  outs() << "# Facts about " << Arch << " read from LLVM " << LLVM_VERSION_MAJOR
         << " by engine/tools/dump-target.cpp. Do not edit.\n"
         << "# LLVM is by the LLVM contributors, under Apache-2.0 WITH LLVM-exception.\n";
  Sample Linux(Arch + "-unknown-linux-gnu");
  dumpRegisters(Linux);
  dumpClasses(Linux);
  dumpAbi("elf", Linux);
  dumpAbi("mach-o", Sample(Arch + "-apple-macosx"));
  dumpAbi("coff", Sample(Arch + "-pc-windows-msvc"));
  dumpOpcodes(Linux);
}
