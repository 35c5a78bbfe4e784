// Command outside uses the library as another module would: it runs a script in a sandbox, and prints what was blocked.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/wasm"
)

func main() {
	policy, err := cordon.Load(cordon.Options{})
	if err != nil {
		log.Fatal(err)
	}
	const emptyModule = "\x00asm\x01\x00\x00\x00"
	if _, err := wasm.Compile(context.Background(), policy, []byte(emptyModule)); err != nil {
		log.Fatal(err)
	}
	cmd := policy.Shell(context.Background(), os.Args[1])
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.OnBlock = func(block cordon.Block) { fmt.Fprintln(os.Stderr, block) }
	os.Exit(cordon.ExitCode(cmd.Run()))
}
