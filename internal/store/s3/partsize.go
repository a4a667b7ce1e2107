package s3

// The limits of a multipart upload.
const (
	minPart  = 5 << 20
	maxPart  = 5 << 30
	maxParts = 10_000
)

// For an object whose size is not known.
const (
	// estimateMargin is how many times its estimate an object may be, and still have parts of one size.
	estimateMargin = 4
	// equalParts is how many parts have the first size. The remaining ones grow, in case the estimate was far too low.
	equalParts = 9_000
	// partsPerDoubling is how often those parts double in size. They then hold 4 TiB even if the first size is
	// minPart.
	partsPerDoubling = 20
)

// partSizes is how an object is cut into parts. Cloudflare R2 refuses an upload unless all but the
// last have one size, so they grow only when the upload is about to run out of parts.
type partSizes struct {
	first   int64
	mayGrow bool
}

// partsForSize suits an object of a known size.
func partsForSize(size int64) partSizes { return partSizes{first: partToHold(size, maxParts)} }

// partsForEstimate suits an object of roughly this size.
func partsForEstimate(estimate int64) partSizes {
	return partSizes{first: partToHold(estimate, equalParts/estimateMargin), mayGrow: true}
}

// partToHold returns the smallest allowed part size at which count parts hold size bytes, or maxPart if none does.
func partToHold(size, count int64) int64 {
	size = min(size, maxPart*count)
	return max(minPart, (size+count-1)/count)
}

// after returns the size of the next part, when count parts have been sent.
func (p partSizes) after(count int) int64 {
	size := p.first
	for next := equalParts; p.mayGrow && next <= count; next += partsPerDoubling {
		size = min(2*size, maxPart)
	}
	return size
}
