package cordon_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/cordon/cordon"
)

func Example() {
	output, err := cordon.Command("sh", "-c",
		"echo CORDON=$CORDON; touch /etc/planted 2>/dev/null || echo refused").Output()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", output)
	// Output:
	// CORDON=1
	// refused
}

func ExamplePolicy_With() {
	policy, err := cordon.Load(cordon.Options{})
	if err != nil {
		log.Fatal(err)
	}
	policy, err = policy.With(
		cordon.Set("network.allow", "example.com", "*.example.com"),
		cordon.Set("env.set", "GREETING=hello"),
		cordon.Set("limits.nofile", "64"),
	)
	if err != nil {
		log.Fatal(err)
	}
	output, err := policy.Command("sh", "-c", "echo $GREETING; ulimit -n").Output()
	fmt.Printf("%s%v\n", output, err)
	// Output:
	// hello
	// 64
	// <nil>
}

func ExampleCmd_blocks() {
	policy, err := cordon.Load(cordon.Options{})
	if err == nil {
		policy, err = policy.With(cordon.Set("limits.timeout", "50ms"))
	}
	if err != nil {
		log.Fatal(err)
	}
	cmd := policy.Command("sleep", "600")
	cmd.OnBlock = func(block cordon.Block) { fmt.Println(block) }
	err = cmd.Run()
	fmt.Println(err, cmd.Report.Sandboxed, len(cmd.Report.Blocked))
	// Output:
	// cordon: blocked: limit: timeout reached 50ms (raise it with --timeout)
	// exit status 124 true 1
}

func ExampleCommandContext() {
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	err := cordon.CommandContext(ctx, "sleep", "600").Run()
	fmt.Println(errors.Is(err, context.DeadlineExceeded))
	// Output: true
}
