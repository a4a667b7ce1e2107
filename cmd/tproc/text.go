package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

// safe escapes line breaks, control codes and bytes that are not UTF-8, so that text from a file
// cannot send commands to a terminal.
func safe(text string) string {
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		piece := text[:size]
		if !unicode.IsGraphic(r) || !utf8.ValidString(piece) {
			piece = strings.Trim(strconv.Quote(piece), `"`)
		}
		out.WriteString(piece)
		text = text[size:]
	}
	return out.String()
}

// safeJSON escapes the control codes that JSON allows in strings.
func safeJSON(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r == '\n' || unicode.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		for _, code := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, code)
		}
	}
	return out.String()
}

func formatBytes(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func formatDuration(elapsed time.Duration) string {
	switch {
	case elapsed < time.Second:
		return fmt.Sprintf("%d ms", max(elapsed.Milliseconds(), 1))
	case elapsed < time.Minute:
		return fmt.Sprintf("%.1f s", elapsed.Seconds())
	}
	return elapsed.Round(time.Second).String()
}

// counted gives "1 file" or "2 files".
func counted(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return strconv.Itoa(count) + " " + noun
}
