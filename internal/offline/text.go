package offline

import (
	"bufio"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/argocd-winnow/winnow/internal/humanize"
)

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
			arg = humanize.Printable(s)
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
