package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// helpWidth is the column at which the help of a flag wraps.
const helpWidth = 120

// flagGroup is some flags that --help shows under one title.
type flagGroup struct {
	title   string
	declare func(*pflag.FlagSet)
}

// addFlagGroups gives a command the groups' flags, and a usage text that lists them by group, in the order declared.
func addFlagGroups(cmd *cobra.Command, groups []flagGroup) {
	sets := make([]*pflag.FlagSet, len(groups))
	grouped := map[string]bool{}
	for i, group := range groups {
		set := pflag.NewFlagSet(group.title, pflag.ContinueOnError)
		set.SortFlags = false
		group.declare(set)
		set.VisitAll(func(f *pflag.Flag) { grouped[f.Name] = true })
		cmd.Flags().AddFlagSet(set)
		sets[i] = set
	}
	cmd.SetUsageFunc(func(cmd *cobra.Command) error {
		// The command's own flags are known only now: cobra adds --help last.
		own := pflag.NewFlagSet("Flags", pflag.ContinueOnError)
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if !grouped[f.Name] {
				own.AddFlag(f)
			}
		})
		return writeUsage(cmd, append([]*pflag.FlagSet{own}, sets...))
	})
}

func writeUsage(cmd *cobra.Command, sets []*pflag.FlagSet) error {
	var text strings.Builder
	fmt.Fprintf(&text, "Usage:\n  %s\n", cmd.UseLine())
	if cmd.HasExample() {
		fmt.Fprintf(&text, "\nExamples:\n%s\n", cmd.Example)
	}
	for _, set := range sets {
		fmt.Fprintf(&text, "\n%s:\n%s", set.Name(), set.FlagUsagesWrapped(helpWidth))
	}
	_, err := io.WriteString(cmd.OutOrStderr(), text.String())
	return err
}
