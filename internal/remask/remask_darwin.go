package remask

import "context"

func watch(context.Context, int, []string, func(string, error)) {}
