package npz

import "math"

const (
	versionPlain = 20
	versionZip64 = 45
	madeOnUnix   = 3 << 8
	regularFile  = 0o100644 << 16
	// firstDate is 1980-01-01, which NumPy gives every member too, so that equal tensors make equal files.
	firstDate = 1<<5 | 1
)

// wide reports whether the member's sizes need zip64. It goes by the size alone, as the local header
// is written first, and leaves room for deflate to make the data longer.
func (e *entry) wide() bool { return e.size+e.size/64 >= inZip64 }

// appendCommon appends the fields that local and central records share, up to the length of the name.
func (e *entry) appendCommon(b []byte, wide bool, crc uint32, packedSize, size int64) []byte {
	version := uint16(versionPlain)
	if wide {
		version, packedSize, size = versionZip64, inZip64, inZip64
	}
	b = append16(b, version, flagDescriptor|flagUTF8, e.method, 0, firstDate)
	return append16(append32(b, crc, uint32(packedSize), uint32(size)), uint16(len(e.name)))
}

// appendLocal appends the record before the member's bytes. The CRC follows them, since a pipe cannot go back.
func (e *entry) appendLocal(b []byte) []byte {
	var size int64
	if e.method == methodStored {
		size = e.size // stored bytes do not mark their own end, so a streaming reader needs this
	}
	var extra []byte
	if e.wide() {
		extra = append64(append16(nil, zip64ExtraID, 16), size, size)
	}
	b = append16(e.appendCommon(append(b, localSignature...), e.wide(), 0, size, size), uint16(len(extra)))
	return append(append(b, e.name...), extra...)
}

// appendDescriptor appends the record after the member's bytes.
func (e *entry) appendDescriptor(b []byte) []byte {
	b = append32(append(b, descriptorSignature...), e.crc)
	if e.wide() {
		return append64(b, e.packedSize, e.size)
	}
	return append32(b, uint32(e.packedSize), uint32(e.size))
}

func (e *entry) appendCentral(b []byte) []byte {
	var extra []byte
	offset := e.offset
	if e.wide() || offset >= inZip64 {
		extra = append64(append16(nil, zip64ExtraID, 24), e.size, e.packedSize, e.offset)
		offset = inZip64
	}
	b = append16(append(b, centralSignature...), madeOnUnix|versionZip64)
	b = e.appendCommon(b, extra != nil, e.crc, e.packedSize, e.size)
	b = append32(append16(b, uint16(len(extra)), uint16(len(e.comment)), 0, 0), regularFile, uint32(offset))
	return append(append(append(b, e.name...), extra...), e.comment...)
}

// appendDirectory appends all that follows the members, which end at offset.
func appendDirectory(b []byte, members []member, offset int64, comment Comment) []byte {
	start := len(b)
	for i := range members {
		b = members[i].appendCentral(b)
	}
	count, length := int64(len(members)), int64(len(b)-start)
	if count >= math.MaxUint16 || offset+length >= inZip64 {
		b = append16(append64(append(b, end64Signature...), end64Bytes-12), madeOnUnix|versionZip64, versionZip64)
		b = append64(append32(b, 0, 0), count, count, length, offset)
		b = append32(append64(append32(append(b, locatorSignature...), 0), offset+length), 1)
	}
	shortCount := uint16(min(count, math.MaxUint16))
	b = append16(append(b, endSignature...), 0, 0, shortCount, shortCount)
	b = append32(b, uint32(min(length, inZip64)), uint32(min(offset, inZip64)))
	return append(append16(b, uint16(len(comment))), comment...)
}

func append16(b []byte, fields ...uint16) []byte {
	for _, field := range fields {
		b = le.AppendUint16(b, field)
	}
	return b
}

func append32(b []byte, fields ...uint32) []byte {
	for _, field := range fields {
		b = le.AppendUint32(b, field)
	}
	return b
}

func append64(b []byte, fields ...int64) []byte {
	for _, field := range fields {
		b = le.AppendUint64(b, uint64(field))
	}
	return b
}
