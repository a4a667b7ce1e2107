// Package must ends a test at an error that it does not expect.
package must

import "testing"

// Get gives the value of a call that cannot fail.
func Get[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// OK fails the test on an error.
func OK(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
