package cli

import (
	"encoding/json"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/argocd-winnow/winnow/internal/server"
	"github.com/argocd-winnow/winnow/internal/status"
)

func newExplain() *cobra.Command {
	var address string
	format := outputFormat("text")
	cmd := &cobra.Command{
		Use:   "explain APP [COMMIT]",
		Short: "Say what a running winnow did about an app, and why",
		Long: "Say what a running winnow did about an app, and why: refreshed it, skipped it or held it.\n\n" +
			"APP is name or namespace/name. COMMIT is four or more digits of the last commit of a push, or a\n" +
			"delivery id; without it, the latest push that concerned the app is explained.",
		Example: "  kubectl -n argocd port-forward deploy/winnow 8092 &\n  winnow explain web 3f9c2ab",
		Args:    cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			args = append(args, "")
			explanation, err := status.Explain(cmd.Context(), address, args[0], args[1])
			if err != nil {
				return err
			}
			return format.write(cmd, explanation, explanation.WriteText)
		},
	}
	cmd.Flags().StringVar(&address, "server", "http://"+server.Defaults().AdminListen, "URL of winnow's admin port")
	cmd.Flags().VarP(&format, "output", "o", "text or json")
	return cmd
}

// outputFormat is a flag that is text or json.
type outputFormat string

func (f *outputFormat) String() string { return string(*f) }

func (f *outputFormat) Type() string { return "string" }

func (f *outputFormat) Set(value string) error {
	if value != "text" && value != "json" {
		return errors.New("it is text or json")
	}
	*f = outputFormat(value)
	return nil
}

func (f *outputFormat) write(cmd *cobra.Command, report any, text func(io.Writer) error) error {
	if *f == "text" {
		return text(cmd.OutOrStdout())
	}
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}
