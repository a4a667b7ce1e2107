package s3

import (
	"context"
	"errors"
	"iter"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

var errPartialListing = errors.New("the server sent an incomplete listing; run again, and check AWS_ENDPOINT_URL")

// listPages yields every page of a listing. If the listing ends before its last page, it yields an error.
func (l location) listPages(ctx context.Context, request *sdk.ListObjectsV2Input) iter.Seq2[*sdk.ListObjectsV2Output, error] {
	return func(yield func(*sdk.ListObjectsV2Output, error) bool) {
		pages := sdk.NewListObjectsV2Paginator(l.client, request)
		for pages.HasMorePages() {
			page, err := pages.NextPage(ctx)
			if err == nil && isBlank(page) {
				err = errPartialListing
			}
			if !yield(page, err) || err != nil {
				return
			}
			if aws.ToBool(page.IsTruncated) && !pages.HasMorePages() {
				yield(nil, errPartialListing)
				return
			}
		}
	}
}

// list yields the objects of listPages.
func (l location) list(ctx context.Context, request *sdk.ListObjectsV2Input) iter.Seq2[types.Object, error] {
	return func(yield func(types.Object, error) bool) {
		for page, err := range l.listPages(ctx, request) {
			if err != nil {
				yield(types.Object{}, err)
				return
			}
			for _, object := range page.Contents {
				if !yield(object, nil) {
					return
				}
			}
		}
	}
}

// isBlank reports whether page has none of a listing's fields, which is how the SDK decodes an empty response.
func isBlank(page *sdk.ListObjectsV2Output) bool {
	return page.Name == nil && page.IsTruncated == nil && len(page.Contents) == 0
}

// hasObjects reports whether any key starts with prefix.
func (l location) hasObjects(ctx context.Context, prefix string) (bool, error) {
	// A page can be empty and not the last, where a versioned bucket has many delete markers.
	for _, err := range l.list(ctx, &sdk.ListObjectsV2Input{Bucket: l.bucket, Prefix: &prefix, MaxKeys: aws.Int32(1)}) {
		return err == nil, err
	}
	return false, nil
}
