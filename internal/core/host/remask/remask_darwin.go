package remask

import "context"

func watch(context.Context, int, map[string]string, func(string, error)) {}
