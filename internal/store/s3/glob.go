package s3

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/bmatcuk/doublestar/v4"

	"github.com/tproc/tproc/internal/store"
)

// Glob implements store.Store.
func (s *Store) Glob(ctx context.Context, pattern string) ([]string, error) {
	matches, err := s.glob(ctx, pattern)
	return matches, failed("list", pattern, err)
}

func (s *Store) glob(ctx context.Context, pattern string) (matches []string, err error) {
	g, err := s.newSearch(ctx, pattern)
	if err != nil {
		return nil, err
	}
	for object, err := range g.at.list(ctx, g.request) {
		if err != nil {
			return nil, err
		}
		if name := g.nameOf(object.Key); g.matches(name) {
			matches = append(matches, g.keep(name, object))
		}
	}
	slices.SortFunc(matches, store.NaturalCompare)
	return matches, nil
}

// search is a pattern, and the listing that has all its matches.
type search struct {
	store           *Store
	folder, pattern string // the pattern starts below the folder
	at              location
	request         *sdk.ListObjectsV2Input
}

func (s *Store) newSearch(ctx context.Context, pattern string) (*search, error) {
	folder, rest := store.SplitPattern(pattern)
	if folder == scheme {
		return nil, errors.New("a pattern must start with a whole bucket name, as in s3://bucket/*.npy")
	}
	if !doublestar.ValidatePattern(rest) {
		return nil, doublestar.ErrBadPattern
	}
	at, err := s.locate(ctx, folder)
	if err != nil {
		return nil, err
	}
	fixed := rest[:strings.IndexAny(rest+"*", `*?[{\`)]
	request := &sdk.ListObjectsV2Input{Bucket: at.bucket, Prefix: aws.String(*at.key + fixed)}
	if !strings.Contains(rest, "/") && !strings.Contains(rest, "**") {
		request.Delimiter = aws.String("/")
	}
	return &search{store: s, folder: folder, pattern: rest, at: at, request: request}, nil
}

// nameOf gives the part of a key below the folder, or "" if it is not below it.
func (g *search) nameOf(key *string) string {
	if name, below := strings.CutPrefix(aws.ToString(key), *g.at.key); below {
		return name
	}
	return ""
}

func (g *search) matches(name string) bool {
	return doublestar.MatchUnvalidated(g.pattern, name) && isVisible(g.pattern, name)
}

// keep notes the size of an object that matches, and returns its URL.
func (g *search) keep(name string, object types.Object) string {
	url := g.folder + name
	g.store.keep(url, aws.ToInt64(object.Size))
	return url
}

func (s *Store) keep(url string, size int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listed != nil {
		s.listed[url] = size
	}
}

// Listed describes an object that Glob has matched, without making a request. The entry has no Version. See
// Options.KeepListings.
func (s *Store) Listed(url string) (store.Entry, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	size, ok := s.listed[url]
	return store.Entry{Size: size, Identity: url}, ok
}

// isVisible reports whether Glob may list name. It leaves out the empty objects that stand for folders. As in a shell,
// a path element that starts with a dot matches only an element of the pattern that does too.
func isVisible(pattern, name string) bool {
	for element := range strings.SplitSeq(name, "/") {
		spells := func(p string) bool { return strings.HasPrefix(p, ".") && doublestar.MatchUnvalidated(p, element) }
		if strings.HasPrefix(element, ".") && !slices.ContainsFunc(strings.Split(pattern, "/"), spells) {
			return false
		}
	}
	return name != "" && !strings.HasSuffix(name, "/")
}
