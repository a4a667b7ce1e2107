package s3

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/bmatcuk/doublestar/v4"

	"github.com/tproc/tproc/internal/store"
)

// Glob implements store.Store.
func (s *Store) Glob(ctx context.Context, pattern string) ([]string, error) {
	matches, err := s.glob(ctx, pattern)
	return matches, failed("list", pattern, err)
}

func (s *Store) glob(ctx context.Context, pattern string) (matches []string, err error) {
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
	for object, err := range at.list(ctx, request) {
		if err != nil {
			return nil, err
		}
		name, below := strings.CutPrefix(aws.ToString(object.Key), *at.key)
		if below && doublestar.MatchUnvalidated(rest, name) && isVisible(rest, name) {
			matches = append(matches, folder+name)
			s.keep(matches[len(matches)-1], aws.ToInt64(object.Size))
		}
	}
	slices.SortFunc(matches, store.NaturalCompare)
	return matches, nil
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
