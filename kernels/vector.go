package kernels

import "unsafe"

const vectorStep, sumLanes = 32, 16

type constants [5]uint64

type arguments struct {
	dst, src, first, second unsafe.Pointer
	n, group, secondStep    int
	constants               constants
}

type kernel uint8

const (
	noKernel kernel = iota
	decodeBool
	decodeInt8
	decodeUint8
	decodeInt16
	decodeUint16
	decodeInt32
	decodeInt64
	decodeE4M3
	decodeE5M2
	decodeFloat16
	decodeBFloat16
	decodeFloat64
	encodeBool
	encodeFloat64
	encodeFloat16
	encodeBFloat16
	encodeE4M3
	encodeE5M2
	encodeInt8Zero
	encodeInt8Even
	encodeInt8Away
	encodeInt16Zero
	encodeInt16Even
	encodeInt16Away
	encodeInt32Zero
	encodeInt32Even
	encodeInt32Away
	encodeInt64Zero
	encodeInt64Even
	encodeInt64Away
	quantizeE4M3
	quantizeE4M3Each
	quantizeE4M3Float16
	quantizeE4M3Float16Each
	quantizeE4M3BFloat16
	quantizeE4M3BFloat16Each
	quantizeInt8
	quantizeInt8Each
	quantizeInt8Float16
	quantizeInt8Float16Each
	quantizeInt8BFloat16
	quantizeInt8BFloat16Each
	quantizeE5M2
	quantizeE5M2Each
	quantizeInt16
	quantizeInt16Each
	quantizeInt16Away
	quantizeInt16AwayEach
	quantizeInt8Away
	quantizeInt8AwayEach
	calibrateFloat16
	calibrateBFloat16
	calibrateSymmetric
	calibrateAsymmetric
	dequantize
	dequantizeEach
	normalize
	normalizeEach
	spreadWide
	spreadNarrow
	rangeGroupsWide
	rangeGroupsNarrow
	sumSquaresFloat32
	sumSquaresFloat64
	divideFloat32
	divideFloat64
	summarizeFloat32
	summarizeFloat64
	deviateFloat32
	deviateFloat64
	compareFloat32
	compareFloat64
	clipFloat32
	clipFloat64
	clipInt8
	clipInt16
	clipInt32
	clipUint8
	clipUint16
	clipUint32
	clipMini8
	clipMini16
	rangeRows
	shuffleBytes
	packNibbles
	unpackNibbles
	packSigns
	lookup
)

func (kernel) run(*arguments) bool { panic("kernels: this build has no vector tier") }
