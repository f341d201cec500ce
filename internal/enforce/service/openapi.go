package service

import (
	"crypto/ed25519"
	"encoding/json"
	"reflect"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// object is a node of the description, which is written and never read.
type object = map[string]any

// OpenAPI returns the description of the routes, in OpenAPI 3.1.
func OpenAPI() (json.RawMessage, error) {
	d := describer{schemas: map[string]*jsonschema.Schema{}}
	paths := map[string]object{}
	for _, r := range routes() {
		method, path, _ := strings.Cut(r.pattern, " ")
		if paths[path] == nil {
			paths[path] = object{}
		}
		paths[path][strings.ToLower(method)] = d.operation(r)
	}
	bearer := func(description string) object {
		return object{"type": "http", "scheme": "bearer", "description": description}
	}
	document := object{
		"openapi": "3.1.0",
		"info":    object{"title": "umwelt broker", "version": "1"},
		"servers": []object{{"url": "/"}},
		"paths":   paths,
		"components": object{
			"schemas": d.schemas,
			"responses": object{"Problem": object{
				"description": "400 malformed, 401 unknown caller, 403 denied, 404 not found, 409 parked for a person, 413 too long, " +
					"421 unknown Host, 422 bad audit log, 429 too fast, 502 a fetch failed, 503 unavailable.",
				"content": d.content(reflect.TypeFor[problem]()),
			}},
			"securitySchemes": object{
				string(operator): bearer("The operator's token."), string(executor): bearer("The executors' token."), string(agent): bearer("A task's handle."),
				string(approver): bearer("A named approver's token."),
			},
		},
	}
	if d.err != nil {
		return nil, d.err
	}
	return json.MarshalIndent(document, "", "  ")
}

type describer struct {
	schemas map[string]*jsonschema.Schema
	err     error
}

func (d *describer) operation(r route) object {
	o := object{
		"operationId": r.name, "summary": r.summary, "security": []object{},
		"responses": object{
			"200":     object{"description": "Done.", "content": d.content(r.out)},
			"default": object{"$ref": "#/components/responses/Problem"},
		},
	}
	if r.role != anyone {
		o["tags"], o["security"] = []role{r.role}, []object{{string(r.role): []string{}}}
	}
	if r.role == approver {
		o["security"] = []object{{string(approver): []string{}}, {string(operator): []string{}}}
	}
	if r.in != reflect.TypeFor[none]() {
		o["requestBody"] = object{"content": d.content(r.in)}
	}
	var parameters []object
	if strings.Contains(r.pattern, "{id}") {
		parameters = append(parameters, object{"name": "id", "in": "path", "required": true, "schema": object{"type": "string"}})
	}
	if r.waits {
		parameters = append(parameters, object{
			"name": "wait", "in": "query", "description": "Seconds to wait for a change.",
			"schema": object{"type": "integer", "minimum": 0, "maximum": MaxWait.Seconds()},
		})
	}
	for _, p := range r.parameters {
		parameters = append(parameters, object{"name": p.name, "in": "query", "description": p.description, "schema": object{"type": "string"}})
	}
	if parameters != nil {
		o["parameters"] = parameters
	}
	return o
}

func (d *describer) content(t reflect.Type) object {
	if t == reflect.TypeFor[lines]() {
		return object{linesType: object{"schema": object{"type": "string"}}}
	}
	base64 := &jsonschema.Schema{Type: "string", ContentEncoding: "base64"}
	schema, err := jsonschema.ForType(t, &jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[json.RawMessage](): {Type: "object"}, reflect.TypeFor[[]byte](): base64, reflect.TypeFor[ed25519.PublicKey](): base64,
	}})
	if err != nil {
		d.err = err
	}
	if t == reflect.TypeFor[json.RawMessage]() {
		return object{"application/json": object{"schema": schema}}
	}
	name := strings.ToUpper(t.Name()[:1]) + t.Name()[1:]
	d.schemas[name] = schema
	return object{"application/json": object{"schema": object{"$ref": "#/components/schemas/" + name}}}
}
