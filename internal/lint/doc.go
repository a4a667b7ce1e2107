// Package lint holds tests of the module's own source code, for rules of style that golangci-lint cannot check.
package lint
