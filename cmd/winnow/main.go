// Command winnow filters Git webhooks in front of argocd-server.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/argocd-winnow/winnow/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	os.Exit(cli.Main(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
