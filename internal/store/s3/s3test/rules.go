package s3test

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// Redirect is one of the ways in which AWS says that a bucket is in another region.
type Redirect int

const (
	// PermanentRedirect is status 301, with the region in a header.
	PermanentRedirect Redirect = iota
	// TemporaryRedirect is status 307, with the region in a header, and a Location.
	TemporaryRedirect
	// MalformedAuthorization is status 400, with the region only in the body.
	MalformedAuthorization
	// IllegalLocation is status 400 without the region, as for an opt-in region.
	IllegalLocation
)

const regionHeader = "X-Amz-Bucket-Region"

// refusal is an error answer.
type refusal struct {
	XMLName               xml.Name `xml:"Error"`
	Code, Message, Region string
	status                int
	header                http.Header
}

func (e *refusal) write(w http.ResponseWriter) {
	for name, values := range e.header {
		w.Header()[name] = values
	}
	w.WriteHeader(e.status)
	_ = xml.NewEncoder(w).Encode(e) // w is in memory
}

// signature is what the server reads of an Authorization header. It does not check the hash.
type signature struct {
	region  string // empty if the request is unsigned
	headers []string
}

var authorization = regexp.MustCompile(`Credential=[^/]*/\d+/([^/]*)/.*SignedHeaders=([^,]*)`)

func signatureOf(r *http.Request) signature {
	match := authorization.FindStringSubmatch(r.Header.Get("Authorization"))
	if match == nil {
		return signature{}
	}
	return signature{match[1], strings.Split(match[2], ";")}
}

func splitPath(path string) (bucket, key string) {
	bucket, key, _ = strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return bucket, key
}

// judge applies the rules of AWS, Google Cloud Storage and Cloudflare R2 that gofakes3 lacks.
// It returns nil if all of them would serve r.
func (s *Server) judge(r *http.Request) *refusal {
	name, _ := splitPath(r.URL.Path)
	sourceName, _ := splitPath(r.Header.Get("X-Amz-Copy-Source"))
	bucket, source := s.optionsOf(name), s.optionsOf(sourceName)
	signed := signatureOf(r)
	isSigned := signed.region != ""
	reads := r.Method == http.MethodGet || r.Method == http.MethodHead
	pays := r.Header.Get("X-Amz-Request-Payer") == "requester" && slices.Contains(signed.headers, "x-amz-request-payer")
	switch {
	case isSigned && bucket.Region != "" && signed.region != bucket.Region:
		return redirect(r, bucket)
	case !isSigned && (!bucket.Public || !reads), !pays && (bucket.RequesterPays || source.RequesterPays):
		return &refusal{status: http.StatusForbidden, Code: "AccessDenied"}
	case slices.Contains(signed.headers, "accept-encoding"): // Google changes that header on the way
		return &refusal{status: http.StatusForbidden, Code: "SignatureDoesNotMatch"}
	case r.URL.Query().Has("x-id"): // Google does not know that parameter
		return &refusal{status: http.StatusBadRequest, Code: "InvalidArgument"}
	case r.Method == http.MethodPost && r.URL.Query().Has("uploadId") && !s.hasEqualParts(r):
		return &refusal{status: http.StatusBadRequest, Code: "InvalidPart"}
	}
	return nil
}

func redirect(r *http.Request, bucket BucketOptions) *refusal {
	e := &refusal{header: http.Header{}}
	switch bucket.WrongRegion {
	case PermanentRedirect:
		e.status, e.Code = http.StatusMovedPermanently, "PermanentRedirect"
	case TemporaryRedirect:
		e.status, e.Code = http.StatusTemporaryRedirect, "TemporaryRedirect"
		e.header.Set("Location", "http://"+r.Host+r.URL.RequestURI())
	case MalformedAuthorization:
		e.status, e.Code = http.StatusBadRequest, "AuthorizationHeaderMalformed"
		e.Region = bucket.Region
		e.Message = fmt.Sprintf("the region '%s' is wrong; expecting '%s'", signatureOf(r).region, bucket.Region)
	case IllegalLocation:
		e.status, e.Code = http.StatusBadRequest, "IllegalLocationConstraintException"
	}
	_, key := splitPath(r.URL.Path)
	isHeadBucket := r.Method == http.MethodHead && key == ""
	if isHeadBucket || e.status != http.StatusBadRequest {
		e.header.Set(regionHeader, bucket.Region)
	}
	return e
}

type partID struct{ upload, number string }

// notePart records the size of r, if it is a part of an upload.
func (s *Server) notePart(r *http.Request) {
	query := r.URL.Query()
	if r.Method != http.MethodPut || !query.Has("uploadId") {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.partSizes[partID{query.Get("uploadId"), query.Get("partNumber")}] = r.ContentLength
}

// hasEqualParts reports whether r completes an upload as R2 demands: with parts of one size,
// of which only the last may be smaller.
func (s *Server) hasEqualParts(r *http.Request) bool {
	body, _ := io.ReadAll(r.Body) // gofakes3 refuses a broken list
	r.Body = io.NopCloser(bytes.NewReader(body))
	var list struct {
		Numbers []string `xml:"Part>PartNumber"`
	}
	_ = xml.Unmarshal(body, &list) // likewise
	upload := r.URL.Query().Get("uploadId")
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, number := range list.Numbers {
		size, first := s.partSizes[partID{upload, number}], s.partSizes[partID{upload, list.Numbers[0]}]
		if size > first || size < first && i < len(list.Numbers)-1 {
			return false
		}
	}
	return true
}
