// Prints what LLVM's TargetInstrInfo hooks say about the first instruction of each block of a
// MIR file, so that a test can compare mirecs's instruction effects with them. Each line is
//
//   BLOCK copy TO FROM | BLOCK spill REG | BLOCK reload REG | BLOCK address BASE OFFSET WIDTH
//
// with registers as numbers. WIDTH is 0 when LLVM does not know it from the opcode.

#include "llvm/CodeGen/MIRParser/MIRParser.h"
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

static void ask(const MachineBasicBlock &Block, bool IsX86) {
  const TargetSubtargetInfo &Subtarget = Block.getParent()->getSubtarget();
  const TargetInstrInfo &TII = *Subtarget.getInstrInfo();
  const MachineInstr &MI = Block.front();
  auto Line = [&]() -> raw_ostream & { return outs() << Block.getNumber() << ' '; };

  if (auto Copy = TII.isCopyLikeInstr(MI))
    Line() << "copy " << Copy->Destination->getReg().id() << ' ' << Copy->Source->getReg().id()
           << '\n';
  int Slot;
  if (Register Reg = TII.isStoreToStackSlotPostFE(MI, Slot))
    Line() << "spill " << Reg.id() << '\n';
  if (Register Reg = TII.isLoadFromStackSlotPostFE(MI, Slot))
    Line() << "reload " << Reg.id() << '\n';

  SmallVector<const MachineOperand *> Bases;
  int64_t Offset;
  bool IsScalable;
  LocationSize Width = LocationSize::precise(0);
  if (TII.getMemOperandsWithOffsetWidth(MI, Bases, Offset, IsScalable, Width,
                                        Subtarget.getRegisterInfo()) &&
      !IsScalable)
    // x86 only repeats the size of the instruction's memory operand.
    Line() << "address " << Bases[0]->getReg().id() << ' ' << Offset << ' '
           << (IsX86 ? 0 : Width.getValue().getKnownMinValue()) << '\n';
}

int main(int Count, char **Arguments) {
  if (Count != 3) {
    errs() << "usage: ask-hooks TRIPLE FILE.mir\n";
    return 2;
  }
  InitializeAllTargetInfos();
  InitializeAllTargets();
  InitializeAllTargetMCs();

  Triple TT(Arguments[1]);
  LLVMContext Context;
  SMDiagnostic Diagnostic;
  std::string Error;
  const Target *Found = TargetRegistry::lookupTarget(TT, Error);
  auto Parser = createMIRParserFromFile(Arguments[2], Diagnostic, Context);
  if (!Found || !Parser) {
    errs() << Error << Diagnostic.getMessage() << '\n';
    return 1;
  }
  std::unique_ptr<TargetMachine> TM(
      Found->createTargetMachine(TT, "", "", TargetOptions(), std::nullopt));
  std::unique_ptr<Module> M = Parser->parseIRModule();
  MachineModuleInfo MMI(TM.get());
  if (!M || Parser->parseMachineFunctions(*M, MMI))
    return 1;
  for (const Function &F : *M)
    if (const MachineFunction *MF = MMI.getMachineFunction(F))
      for (const MachineBasicBlock &Block : *MF)
        ask(Block, TT.isX86());
}
