package offline

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf8"
)

// Printable escapes what would move a terminal's cursor or break a line.
// Names come from repositories and clusters that others write to.
func Printable(s string) string {
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if r == utf8.RuneError || !strconv.IsPrint(r) {
			quoted := strconv.QuoteToASCII(s[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		} else {
			out.WriteRune(r)
		}
		s = s[size:]
	}
	return out.String()
}

// page writes a report. It lines up the columns that tabs in a format divide,
// escapes every string argument, and keeps any error for close.
type page struct {
	buffer  *bufio.Writer
	columns *tabwriter.Writer
}

func newPage(w io.Writer) *page {
	buffer := bufio.NewWriter(w)
	return &page{buffer: buffer, columns: tabwriter.NewWriter(buffer, 0, 0, 2, ' ', 0)}
}

func (p *page) line(format string, args ...any) {
	escaped := make([]any, len(args))
	for i, arg := range args {
		if s, ok := arg.(string); ok {
			arg = Printable(s)
		}
		escaped[i] = arg
	}
	_, _ = fmt.Fprintf(p.columns, format+"\n", escaped...)
}

func (p *page) close() error {
	if err := p.columns.Flush(); err != nil {
		return err
	}
	return p.buffer.Flush()
}

// number groups digits in threes.
func number(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", number(n/1000), n%1000)
}

func count(n int, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "sh"):
		noun += "es"
	default:
		noun += "s"
	}
	return number(n) + " " + noun
}

// some joins the first names, and says if there are more.
func some(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return strings.Join(names[:most], ", ") + " and more"
}

func shortID(commit string) string { return commit[:min(len(commit), 10)] }
