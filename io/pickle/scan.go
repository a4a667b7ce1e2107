package pickle

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"
)

// opcode is the first byte of an instruction. The names are those of Python's pickletools.
type opcode byte

const (
	opMark           opcode = '('
	opStop           opcode = '.'
	opPop            opcode = '0'
	opPopMark        opcode = '1'
	opDup            opcode = '2'
	opInt            opcode = 'I'
	opBinInt         opcode = 'J'
	opBinInt1        opcode = 'K'
	opLong           opcode = 'L'
	opBinInt2        opcode = 'M'
	opNone           opcode = 'N'
	opBinPersID      opcode = 'Q'
	opReduce         opcode = 'R'
	opBinString      opcode = 'T'
	opShortBinString opcode = 'U'
	opBinUnicode     opcode = 'X'
	opAppend         opcode = 'a'
	opBuild          opcode = 'b'
	opGlobal         opcode = 'c'
	opEmptyDict      opcode = '}'
	opAppends        opcode = 'e'
	opBinGet         opcode = 'h'
	opLongBinGet     opcode = 'j'
	opEmptyList      opcode = ']'
	opObj            opcode = 'o'
	opBinPut         opcode = 'q'
	opLongBinPut     opcode = 'r'
	opSetItem        opcode = 's'
	opTuple          opcode = 't'
	opEmptyTuple     opcode = ')'
	opSetItems       opcode = 'u'
	opBinFloat       opcode = 'G'
	opBinBytes       opcode = 'B'
	opShortBinBytes  opcode = 'C'

	opProto           opcode = 0x80
	opNewObj          opcode = 0x81
	opTuple1          opcode = 0x85
	opTuple2          opcode = 0x86
	opTuple3          opcode = 0x87
	opNewTrue         opcode = 0x88
	opNewFalse        opcode = 0x89
	opLong1           opcode = 0x8a
	opLong4           opcode = 0x8b
	opShortBinUnicode opcode = 0x8c
	opBinUnicode8     opcode = 0x8d
	opBinBytes8       opcode = 0x8e
	opEmptySet        opcode = 0x8f
	opAddItems        opcode = 0x90
	opFrozenSet       opcode = 0x91
	opNewObjEx        opcode = 0x92
	opStackGlobal     opcode = 0x93
	opMemoize         opcode = 0x94
	opFrame           opcode = 0x95
	opByteArray8      opcode = 0x96
)

// operandBytes gives the length of the little-endian number that follows an opcode, and reports whether it is known.
func (op opcode) operandBytes() (length int, known bool) {
	switch op {
	case opBinInt1, opShortBinString, opBinGet, opBinPut, opShortBinBytes, opProto, opLong1, opShortBinUnicode:
		return 1, true
	case opBinInt2:
		return 2, true
	case opBinInt, opBinString, opBinUnicode, opLongBinGet, opLongBinPut, opBinBytes, opLong4:
		return 4, true
	case opBinFloat, opBinUnicode8, opBinBytes8, opFrame, opByteArray8:
		return 8, true
	case opMark, opStop, opPop, opPopMark, opDup, opInt, opLong, opNone, opBinPersID, opReduce, opAppend, opBuild, opGlobal,
		opEmptyDict, opAppends, opEmptyList, opObj, opSetItem, opTuple, opEmptyTuple, opSetItems, opNewObj, opTuple1, opTuple2,
		opTuple3, opNewTrue, opNewFalse, opEmptySet, opAddItems, opFrozenSet, opNewObjEx, opStackGlobal, opMemoize:
		return 0, true
	}
	return 0, false
}

// instruction is an opcode with its operands.
type instruction struct {
	op     opcode
	number uint64 // a value, an index, or the length of text
	text   []byte // valid until the next instruction; empty if number is past MaxString
}

// scanner cuts a pickle into instructions.
type scanner struct {
	in     *bufio.Reader
	offset int64
	text   []byte
}

var errCutShort = errors.New("the file is cut short inside its pickle")

// each visits the instructions up to and including STOP.
func (s *scanner) each(visit func(instruction) error) error {
	for {
		next, err := s.next()
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return errCutShort
		}
		if err == nil {
			err = visit(next)
		}
		if err != nil || next.op == opStop {
			return err
		}
	}
}

func (s *scanner) next() (next instruction, err error) {
	first, err := s.in.ReadByte()
	if err != nil {
		return next, err
	}
	next.op = opcode(first)
	length, known := next.op.operandBytes()
	if !known {
		return next, fmt.Errorf("the pickle is damaged, or of protocol 0: its byte %d is the opcode %#02x, which tproc does not read", s.offset, first)
	}
	s.offset++
	s.text = s.text[:0]
	if next.number, err = s.readNumber(length); err != nil {
		return next, err
	}
	switch next.op {
	case opBinString, opShortBinString, opBinUnicode, opShortBinUnicode, opBinUnicode8,
		opBinBytes, opShortBinBytes, opBinBytes8, opByteArray8, opLong1, opLong4:
		err = s.readText(next.number)
	case opInt, opLong:
		err = s.readLine()
	case opGlobal:
		if err = s.readLine(); err == nil {
			s.text = append(s.text, '.')
			err = s.readLine()
		}
	}
	next.text = s.text
	return next, err
}

func (s *scanner) readNumber(length int) (number uint64, err error) {
	for i := 0; i < length && err == nil; i++ {
		var digit byte
		digit, err = s.in.ReadByte()
		number |= uint64(digit) << (8 * i)
	}
	s.offset += int64(length)
	return number, err
}

func (s *scanner) readText(length uint64) error {
	if length > uint64(MaxBytes-min(s.offset, MaxBytes)) {
		return errTooLong
	}
	s.offset += int64(length)
	if length > MaxString {
		_, err := io.CopyN(io.Discard, s.in, int64(length))
		return err
	}
	s.text = append(s.text, make([]byte, length)...)
	_, err := io.ReadFull(s.in, s.text)
	return err
}

// readLine appends a line to the text, without its end.
func (s *scanner) readLine() error {
	line, err := s.in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) || len(line) > maxGlobal {
		return damaged("a name or a number has no end")
	}
	if err != nil {
		return err
	}
	s.offset += int64(len(line))
	s.text = append(s.text, line[:len(line)-1]...)
	return nil
}

// scalar gives the value that an instruction pushes, if that holds no others. Otherwise it gives nil.
func (in instruction) scalar() Value {
	switch in.op {
	case opNone:
		return None{}
	case opNewTrue, opNewFalse:
		return Bool(in.op == opNewTrue)
	case opBinInt1, opBinInt2:
		return Int(in.number)
	case opBinInt:
		return Int(int32(in.number))
	case opLong1, opLong4:
		return in.binaryInt()
	case opInt, opLong:
		return in.decimalInt()
	case opBinFloat:
		return Skipped("float")
	case opBinBytes, opShortBinBytes, opBinBytes8, opByteArray8:
		return Skipped("bytes")
	case opBinString, opShortBinString, opBinUnicode, opShortBinUnicode, opBinUnicode8:
		if in.number > MaxString {
			return Skipped("str")
		}
		return String(in.text)
	case opGlobal:
		return Global(in.text)
	}
	return nil
}

// binaryInt reads little-endian two's complement.
func (in instruction) binaryInt() Value {
	var wide [8]byte
	if in.number > uint64(len(wide)) {
		return Skipped("int")
	}
	unused := 8 * (len(wide) - copy(wide[:], in.text))
	return Int(int64(binary.LittleEndian.Uint64(wide[:])) << unused >> unused)
}

// decimalInt reads the text by which protocol 1 and Python 2 write bools and wide ints.
func (in instruction) decimalInt() Value {
	text := string(in.text)
	if text == "00" || text == "01" {
		return Bool(text == "01")
	}
	if in.op == opLong && text != "" && text[len(text)-1] == 'L' {
		text = text[:len(text)-1]
	}
	number, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return Skipped("int")
	}
	return Int(number)
}
