// Learns each AArch64 opcode's fixed bits and operand fields by giving LLVM's encoder and
// disassembler chosen operands. engine/build/aarch64_forms.rs reads the output. See docs/encoding.md.
//
// A line is `NAME WORD FIELD...`. A field is `OPERAND:KIND:BIAS:STEP:FIXUP:BITS`, where KIND is
// `reg`, `unsigned` or `signed`. The operand, less BIAS and divided by STEP, is a number; BITS says,
// for each of its bits from the lowest, which bit of WORD it flips, or `x` for none.
// An opcode that does not fit this model is left out.

#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/MC/MCAsmBackend.h"
#include "llvm/MC/MCAsmInfo.h"
#include "llvm/MC/MCCodeEmitter.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCDisassembler/MCDisassembler.h"
#include "llvm/MC/MCExpr.h"
#include "llvm/MC/MCInst.h"
#include "llvm/MC/MCInstrInfo.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/MCTargetOptions.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/TargetSelect.h"

#include <map>

using namespace llvm;

namespace {

/// LLVM's encoder and disassembler, with every extension switched on.
struct Oracle {
  Triple TT{"aarch64-unknown-linux-gnu"};
  std::string Error;
  const Target &T = *TargetRegistry::lookupTarget(TT, Error);
  MCTargetOptions Options;
  MCRegisterInfo &Registers = *T.createMCRegInfo(TT);
  MCInstrInfo &Instructions = *T.createMCInstrInfo();
  MCSubtargetInfo &Subtarget = *T.createMCSubtargetInfo(TT, "", "+all");
  MCContext Context{TT, T.createMCAsmInfo(Registers, TT, Options), &Registers, &Subtarget};
  MCCodeEmitter &Emitter = *T.createMCCodeEmitter(Instructions, Context);
  MCDisassembler &Disassembler = *T.createMCDisassembler(Subtarget, Context);
  MCAsmBackend &Backend = *T.createMCAsmBackend(Subtarget, Registers, Options);
  SmallVector<MCFixup> Fixups;

  uint32_t encode(const MCInst &Inst) {
    SmallVector<char> Bytes;
    Fixups.clear();
    Emitter.encodeInstruction(Inst, Bytes, Fixups, Subtarget);
    return support::endian::read32le(Bytes.data());
  }

  std::optional<MCInst> decode(uint32_t Word) {
    uint8_t Bytes[4];
    support::endian::write32le(Bytes, Word);
    MCInst Inst;
    uint64_t Size;
    if (Disassembler.getInstruction(Inst, Size, Bytes, 0, nulls()) == MCDisassembler::Fail)
      return std::nullopt;
    return Inst;
  }
};

/// For each bit of a number, the bits of the instruction that it flips.
using Flips = std::vector<uint32_t>;

uint32_t scatter(const Flips &Bits, uint64_t Number) {
  uint32_t Word = 0;
  for (auto [Bit, Flip] : enumerate(Bits))
    Word ^= Number >> Bit & 1 ? Flip : 0;
  return Word;
}

class Probe {
  Oracle &O;
  const MCInstrDesc &Desc;
  MCInst Plain;
  uint32_t PlainWord, Fixed, Taken = 0;
  std::string Fields;

  /// The plain instruction with another operand, and the same for one tied to it.
  uint32_t with(unsigned Index, MCOperand Operand) {
    MCInst Inst = Plain;
    Inst.getOperand(Index) = Operand;
    if (int Tied = Desc.getOperandConstraint(Index, MCOI::TIED_TO); Tied >= 0)
      Inst.getOperand(Tied) = Operand;
    return O.encode(Inst);
  }
  uint32_t with(unsigned Index, int64_t Value) { return with(Index, MCOperand::createImm(Value)); }

  /// The operand as the disassembler reads it, unless it takes the word for another opcode.
  std::optional<int64_t> readBack(unsigned Index, uint32_t Word) {
    auto Inst = O.decode(Word);
    if (!Inst || Inst->getOpcode() != Desc.getOpcode() || Index >= Inst->getNumOperands() ||
        !Inst->getOperand(Index).isImm())
      return std::nullopt;
    return Inst->getOperand(Index).getImm();
  }

  /// Whether a word is this opcode's. Some values of system instructions have opcodes of their own.
  bool isOwn(uint32_t Word) {
    auto Inst = O.decode(Word);
    return Inst && (Inst->getOpcode() == Desc.getOpcode() || Desc.hasUnmodeledSideEffects());
  }

  bool add(unsigned Index, StringRef Kind, int64_t Bias, int Step, StringRef Fixup, Flips Bits) {
    std::vector<std::string> Places;
    for (uint32_t Flip : Bits) {
      if (popcount(Flip) > 1 || (Flip & Taken))
        return false;
      Taken |= Flip;
      Places.push_back(Flip ? utostr(countr_zero(Flip)) : "x");
    }
    while (!Places.empty() && Places.back() == "x")
      Places.pop_back();
    raw_string_ostream(Fields) << ' ' << Index << ':' << Kind << ':' << Bias << ':' << Step << ':'
                               << Fixup << ':' << join(Places, ",");
    return true;
  }

  bool learnRegister(unsigned Index, const MCRegisterClass &Class) {
    std::map<unsigned, uint32_t> Words;
    for (MCPhysReg Reg : Class)
      Words[O.Registers.getEncodingValue(Reg) & 31] = with(Index, MCOperand::createReg(Reg));
    Flips Bits(5);
    for (auto [Number, Word] : Words)
      for (unsigned Bit = 0; Bit < 5; ++Bit)
        if (auto Other = Words.find(Number ^ 1 << Bit); Other != Words.end())
          Bits[Bit] = Word ^ Other->second;
    uint32_t Zero = Words.begin()->second ^ scatter(Bits, Words.begin()->first);
    Fixed ^= Zero ^ PlainWord;
    auto Fits = [&](auto Entry) { return Entry.second == (Zero ^ scatter(Bits, Entry.first)); };
    return all_of(Words, Fits) && add(Index, "reg", 0, 1, "", Bits);
  }

  bool learnImmediate(unsigned Index) {
    const MCExpr *Symbol = MCSymbolRefExpr::create(O.Context.getOrCreateSymbol("s"), O.Context);
    with(Index, MCOperand::createExpr(Symbol));
    StringRef Fixup = O.Fixups.empty() ? "" : O.Backend.getFixupKindInfo(O.Fixups[0].getKind()).Name;
    Fixup.consume_front("fixup_aarch64_");

    int64_t Bias = readBack(Index, PlainWord).value_or(0);
    bool Matters = false;
    // Right shifts count down, and the shift of `add` is 0 or 12.
    for (int Step : {1, -1, 12}) {
      auto WordFor = [&](int64_t Number) { return with(Index, Bias + Step * Number); };
      Flips Bits;
      int64_t All = 0;
      bool IsSigned = false, IsSound = WordFor(0) == PlainWord;
      for (unsigned Bit = 0; Bit < (Step == 12 ? 1 : 26); ++Bit) {
        int64_t Number = int64_t(1) << Bit;
        uint32_t Word = WordFor(Number);
        Matters |= Word != PlainWord;
        // A value is out of range if it gives another instruction, or spills into another operand.
        // So is one that only stands in for a higher bit, as in the extension of a 64-bit `add`.
        int64_t Read = readBack(Index, Word).value_or(Bias + Step * Number);
        int64_t Meant = (Read - Bias) / Step;
        bool IsOutside = (isOwn(PlainWord) && !isOwn(Word)) || Read == Bias ||
                         (Meant > Number && isPowerOf2_64(Meant) && Bias != 0 && Step == 1);
        Bits.push_back(IsOutside ? 0 : Word ^ PlainWord);
        if (!Bits.back())
          continue;
        All |= Number;
        IsSigned = Read == Bias - Step * Number;
        IsSound &= (IsSigned || Read == Bias + Step * Number) && popcount(Bits.back()) == 1;
      }
      for (int64_t Number : {All, All & 0x1555555, All & 0x3333333, All & 0x2db6db6})
        IsSound &= WordFor(Number) == (PlainWord ^ scatter(Bits, Number));
      if (All && IsSound)
        return add(Index, IsSigned ? "signed" : "unsigned", Bias, Step, Fixup, Bits);
    }
    return !Matters && add(Index, "unsigned", Bias, 1, Fixup, {});
  }

public:
  Probe(Oracle &O, const MCInstrDesc &Desc) : O(O), Desc(Desc) {
    Plain.setOpcode(Desc.getOpcode());
    for (const MCOperandInfo &Op : Desc.operands())
      Plain.addOperand(Op.RegClass < 0
                           ? MCOperand::createImm(0)
                           : MCOperand::createReg(O.Registers.getRegClass(Op.RegClass).getRegister(0)));
    Fixed = PlainWord = O.encode(Plain);
  }

  void print() {
    std::vector<bool> IsTiedDef(Desc.getNumOperands());
    for (unsigned Index = 0; Index < Desc.getNumOperands(); ++Index)
      if (int Tied = Desc.getOperandConstraint(Index, MCOI::TIED_TO); Tied >= 0)
        IsTiedDef[Tied] = true;
    for (auto [Index, Op] : enumerate(Desc.operands()))
      if (!IsTiedDef[Index] &&
          !(Op.RegClass < 0 ? learnImmediate(Index)
                            : learnRegister(Index, O.Registers.getRegClass(Op.RegClass))))
        return;
    outs() << O.Instructions.getName(Desc.getOpcode()) << ' ' << utohexstr(Fixed) << Fields << '\n';
  }
};

} // namespace

int main() {
  InitializeAllTargetInfos();
  InitializeAllTargetMCs();
  InitializeAllDisassemblers();
  Oracle O;
  outs() << "# AArch64 encodings learnt from LLVM " << LLVM_VERSION_MAJOR
         << " by engine/tools/probe-aarch64.cpp. Do not edit.\n"
         << "# LLVM is by the LLVM contributors, under Apache-2.0 WITH LLVM-exception.\n";
  // SVE and SME are not supported: their registers' classes are the ones that this leaves out.
  auto IsSupported = [&](const MCOperandInfo &Op) {
    if (Op.RegClass < 0)
      return true;
    StringRef Name = O.Registers.getRegClassName(&O.Registers.getRegClass(Op.RegClass));
    return any_of(ArrayRef<StringRef>{"GPR", "FPR", "DD", "QQ", "WSeq", "XSeq"},
                  [&](StringRef Stem) { return Name.starts_with(Stem); });
  };
  for (unsigned Opcode = 0; Opcode < O.Instructions.getNumOpcodes(); ++Opcode) {
    const MCInstrDesc &Desc = O.Instructions.get(Opcode);
    if (!Desc.isPseudo() && Desc.getSize() == 4 && all_of(Desc.operands(), IsSupported))
      Probe(O, Desc).print();
  }
}
