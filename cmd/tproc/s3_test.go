package main

import (
	"testing"

	"github.com/tproc/tproc/internal/store/s3/s3test"
)

func TestBucketsOfOtherRegionsAndOwners(t *testing.T) {
	server, w := s3test.Start(t), newWorkspace(t)
	array := newArray("f4", "2,2", "0..3").encode()
	public := server.AddBucket("public", s3test.BucketOptions{Region: "eu-west-1", Public: true})
	paid := server.AddBucket("paid", s3test.BucketOptions{Region: "us-east-2", RequesterPays: true})
	public.Put("x.npy", array)
	paid.Put("x.npy", array)

	if status, text := w.try("inspect", paid.URL("x.npy")); status != statusFailed {
		t.Errorf("without paying: %s", text)
	}
	w.tproc("convert", public.URL("x.npy"), "-o", paid.URL("y.npy"), "--request-payer", "requester")
	if status, text := w.try("diff", paid.URL("x.npy"), paid.URL("y.npy"), "--request-payer", "requester"); status != statusDone {
		t.Errorf("the copy: %s", text)
	}

	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	w.tproc("convert", public.URL("x.npy"), "-o", "x.npy", "--no-sign-request")
	w.holds("x.npy", array)
	status, text := w.try("convert", public.URL("x.npy"), "-o", "x.npy", "--no-sign-request", "--no-clobber")
	if status != statusInvalid {
		t.Errorf("with --no-clobber: %s", text)
	}
}
