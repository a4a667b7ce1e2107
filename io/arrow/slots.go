package arrow

// A flatbuffer table finds a field by its slot, which is the field's position in the table's definition.
// A union takes two slots: one for the tag that says which member it holds, and one for the value.
// arrow-go keeps its generated code internal, so the numbers that tproc needs are repeated here.

// The slots of the tables in Message.fbs.
const (
	messageVersionSlot    = 0
	messageHeaderTagSlot  = 1
	messageHeaderSlot     = 2
	messageBodyLengthSlot = 3

	batchLengthSlot         = 0
	batchNodesSlot          = 1
	batchBuffersSlot        = 2
	batchCompressionSlot    = 3
	batchVariadicCountsSlot = 4

	compressionCodecSlot  = 0
	compressionMethodSlot = 1

	dictionaryIDSlot      = 0
	dictionaryDataSlot    = 1
	dictionaryIsDeltaSlot = 2
)

// The slots of the tables in Schema.fbs.
const (
	schemaEndiannessSlot = 0
	schemaFieldsSlot     = 1
	schemaMetadataSlot   = 2

	fieldNameSlot       = 0
	fieldTypeTagSlot    = 2
	fieldTypeSlot       = 3
	fieldDictionarySlot = 4
	fieldChildrenSlot   = 5
	fieldMetadataSlot   = 6

	pairKeySlot   = 0
	pairValueSlot = 1

	encodingIDSlot = 0 // of DictionaryEncoding

	intBitWidthSlot       = 0
	intIsSignedSlot       = 1
	floatPrecisionSlot    = 0
	timestampTimezoneSlot = 1
	unionTypeIDsSlot      = 1
)

// The slots of the table in File.fbs.
const (
	footerVersionSlot      = 0
	footerSchemaSlot       = 1
	footerDictionariesSlot = 2
	footerBatchesSlot      = 3
)

// The slots of the tables in Tensor.fbs.
const (
	tensorTypeTagSlot = 0
	tensorTypeSlot    = 1
	tensorShapeSlot   = 2
	tensorStridesSlot = 3
	tensorDataSlot    = 4

	axisSizeSlot = 0 // of TensorDim
	axisNameSlot = 1
)

// The tags of the MessageHeader union.
const (
	noHeaderTag   = 0
	schemaTag     = 1
	dictionaryTag = 2
	batchTag      = 3
	tensorTag     = 4
)

// The tags of the Type union that tproc looks at itself. arrow-go decodes the rest.
const (
	intTag       = 2
	floatTag     = 3
	decimalTag   = 7
	timestampTag = 10
	unionTag     = 14
)

// Values of the enums MetadataVersion, Endianness and BodyCompressionMethod.
const (
	version4 = 3
	version5 = 4

	littleEndian = 0

	compressEachBuffer = 0
)

// The sizes of the structs that are stored in vectors. Each member takes 8 bytes.
const (
	nodeBytes  = 16 // FieldNode: length, null count
	rangeBytes = 16 // Buffer: offset, length
	blockBytes = 24 // Block: offset, metadata length, body length
)
