package npz

import (
	"encoding/binary"
	"math"
)

// The records of a zip file, from PKWARE's APPNOTE.TXT. Lengths leave out names, extra fields and comments.
const (
	localSignature      = "PK\x03\x04"
	localBytes          = 30
	descriptorSignature = "PK\x07\x08"
	centralSignature    = "PK\x01\x02"
	centralBytes        = 46
	end64Signature      = "PK\x06\x06"
	end64Bytes          = 56
	locatorSignature    = "PK\x06\x07"
	locatorBytes        = 20
	endSignature        = "PK\x05\x06"
	endBytes            = 22

	zip64ExtraID = 1
	// inZip64 in a 32-bit field says that the value is in a zip64 record.
	inZip64 = math.MaxUint32

	methodStored   = 0
	methodDeflated = 8

	flagEncrypted  = 1 << 0
	flagDescriptor = 1 << 3
	flagUTF8       = 1 << 11
)

var le = binary.LittleEndian

// entry is a member as the central directory describes it.
type entry struct {
	name, comment    string
	flags, method    uint16
	crc              uint32
	size, packedSize int64
	offset           int64 // of the local header
}
