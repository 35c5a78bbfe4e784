package server

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/cordon/cordon/internal/test/compat"
)

// TestPromisedRoutes records openapi.yaml, which the other tests hold each request and answer to.
func TestPromisedRoutes(t *testing.T) {
	var facts promises
	for _, route := range routes() {
		facts.add("%s: takes the token of %s", route.pattern, map[role]string{caller: "a caller",
			admin: "the admin"}[route.needs])
	}
	for name, item := range contract().Paths.Map() {
		for method, operation := range item.Operations() {
			facts.operation(method+" "+name, slices.Concat(item.Parameters, operation.Parameters), operation)
		}
	}
	for name, schema := range contract().Components.Schemas {
		facts.schema(name+" ", schema, false)
	}
	compat.Check(t, "routes", facts)
}

type promises []string

func (p *promises) add(format string, args ...any) { *p = append(*p, fmt.Sprintf(format, args...)) }

// requires puts all that a request must have on one line, so that a new requirement shows as a broken promise.
func (p *promises) requires(at string, names []string) {
	p.add("%s: requires %v", at, slices.Sorted(slices.Values(names)))
}

func (p *promises) operation(route string, parameters openapi3.Parameters, operation *openapi3.Operation) {
	p.add("%s: is named %s", route, operation.OperationID)
	var required []string
	for _, parameter := range parameters {
		name := parameter.Value.In + " " + parameter.Value.Name
		p.schema(route+" "+name, parameter.Value.Schema, true)
		if parameter.Value.Required {
			required = append(required, name)
		}
	}
	if body := operation.RequestBody; body != nil {
		for kind, media := range body.Value.Content {
			p.schema(route+" body "+kind+" ", media.Schema, true)
		}
		if body.Value.Required {
			required = append(required, "body")
		}
	}
	p.requires(route, required)
	for status, response := range operation.Responses.Map() {
		if response.Ref != "" {
			p.add("%s: answers %s with %s", route, status, path.Base(response.Ref))
		} else {
			p.add("%s: answers %s", route, status)
		}
		for kind, media := range response.Value.Content {
			at := route + " " + status
			if response.Ref != "" {
				at = path.Base(response.Ref)
			}
			p.schema(at+" "+kind+" ", media.Schema, false)
		}
	}
}

func (p *promises) schema(at string, schema *openapi3.SchemaRef, isRequest bool) {
	name := strings.TrimSpace(at)
	if schema == nil {
		p.add("%s: is anything", name)
		return
	}
	if schema.Ref != "" {
		p.add("%s: is %s", name, path.Base(schema.Ref))
		return
	}
	s := schema.Value
	kind := strings.Join(strings.Fields(strings.Join(s.Type.Slice(), " or ")+" "+s.Format), " ")
	if kind == "" {
		kind = "anything"
	} else if s.Nullable {
		kind += " or null"
	}
	for _, bound := range []struct {
		word  string
		value *float64
	}{{"from", s.Min}, {"up to", s.Max}} {
		if bound.value != nil {
			kind += fmt.Sprint(" ", bound.word, " ", *bound.value)
		}
	}
	p.add("%s: is %s", name, kind)
	if s.Default != nil {
		p.add("%s: is %v by default", name, s.Default)
	}
	for _, value := range s.Enum {
		p.add("%s: may be %v", name, value)
	}
	if isRequest && len(s.Properties) > 0 {
		p.requires(name, s.Required)
	}
	for field, property := range s.Properties {
		p.schema(at+"."+field, property, isRequest)
		if !isRequest && slices.Contains(s.Required, field) {
			p.add("%s.%s: is always there", at, field)
		}
	}
	if s.Items != nil {
		p.schema(at+"[]", s.Items, isRequest)
	}
	if s.AdditionalProperties.Schema != nil {
		p.schema(at+".*", s.AdditionalProperties.Schema, isRequest)
	}
}
