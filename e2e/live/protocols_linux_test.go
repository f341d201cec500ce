package live

import (
	"encoding/json"
	"net/http"
	"strings"
)

// anthropicMessages is Anthropic's Messages API.
type anthropicMessages struct{}

func (anthropicMessages) read(path string, body []byte) (request, bool) {
	var in struct {
		Stream   bool
		Messages []struct {
			Role    string
			Content json.RawMessage
		}
		Tools []struct {
			Name   string
			Schema schema `json:"input_schema"`
		}
	}
	if !strings.HasSuffix(path, "/messages") || json.Unmarshal(body, &in) != nil {
		return request{}, false
	}
	r := request{stream: in.Stream, results: map[string]string{}}
	for _, tool := range in.Tools {
		r.tools = append(r.tools, offer{tool.Name, tool.Schema.names()})
	}
	for _, message := range in.Messages {
		if message.Role != "user" {
			continue
		}
		var blocks []struct {
			Text    string
			Call    string `json:"tool_use_id"`
			Content json.RawMessage
		}
		if json.Unmarshal(message.Content, &blocks) != nil {
			r.texts = append(r.texts, textOf(message.Content))
		}
		for _, block := range blocks {
			r.texts = append(r.texts, block.Text)
			r.results[block.Call] = textOf(block.Content)
		}
	}
	return r, true
}

func (anthropicMessages) write(w http.ResponseWriter, r request, reply reply) {
	usage := args{"input_tokens": 1, "output_tokens": 1}
	message := args{"id": "msg_" + reply.id, "type": "message", "role": "assistant", "model": "scripted", "content": []args{}, "usage": usage}
	if !r.stream {
		message["content"], message["stop_reason"] = []args{{"type": "text", "text": reply.text}}, "end_turn"
		writeJSON(w, message)
		return
	}
	block, delta, stop := args{"type": "text", "text": ""}, args{"type": "text_delta", "text": reply.text}, "end_turn"
	if c := reply.call; c != nil {
		block = args{"type": "tool_use", "id": reply.id, "name": c.tool, "input": args{}}
		delta, stop = args{"type": "input_json_delta", "partial_json": jsonOf(c.args)}, "tool_use"
	}
	writeEvents(w,
		args{"type": "message_start", "message": message},
		args{"type": "content_block_start", "index": 0, "content_block": block},
		args{"type": "content_block_delta", "index": 0, "delta": delta},
		args{"type": "content_block_stop", "index": 0},
		args{"type": "message_delta", "delta": args{"stop_reason": stop}, "usage": usage},
		args{"type": "message_stop"})
}

// openAIResponses is OpenAI's Responses API. A tool in a namespace is "namespace/name".
type openAIResponses struct{}

type responsesTool struct {
	Type, Name string
	Parameters schema
	Tools      []responsesTool
}

func responsesOffers(prefix string, tools []responsesTool) (offers []offer) {
	for _, tool := range tools {
		switch {
		case tool.Type == "namespace":
			offers = append(offers, responsesOffers(tool.Name+"/", tool.Tools)...)
		case tool.Name == "": // the vendor runs it
			offers = append(offers, offer{name: tool.Type})
		default:
			offers = append(offers, offer{prefix + tool.Name, tool.Parameters.names()})
		}
	}
	return offers
}

func (openAIResponses) read(path string, body []byte) (request, bool) {
	var in struct {
		Tools []responsesTool
		Input []struct {
			Type, Role      string
			Call            string `json:"call_id"`
			Content, Output json.RawMessage
			Tools           []responsesTool
		}
	}
	if !strings.HasSuffix(path, "/responses") || json.Unmarshal(body, &in) != nil {
		return request{}, false
	}
	r := request{stream: true, results: map[string]string{}, tools: responsesOffers("", in.Tools)}
	for _, item := range in.Input {
		r.tools = append(r.tools, responsesOffers("", item.Tools)...)
		if strings.HasSuffix(item.Type, "_output") {
			r.results[item.Call] = textOf(item.Output)
		} else if item.Role == "user" || item.Type == "agent_message" {
			r.texts = append(r.texts, textOf(item.Content))
		}
	}
	return r, true
}

func (openAIResponses) write(w http.ResponseWriter, _ request, reply reply) {
	item := args{"type": "message", "role": "assistant", "id": "msg_" + reply.id, "content": []args{{"type": "output_text", "text": reply.text}}}
	if c := reply.call; c != nil {
		item = args{"type": "function_call", "arguments": jsonOf(c.args)}
		if c.args == nil {
			item = args{"type": "custom_tool_call", "input": c.input}
		}
		item["call_id"], item["name"] = reply.id, c.tool
		if namespace, name, nested := strings.Cut(c.tool, "/"); nested {
			item["namespace"], item["name"] = namespace, name
		}
	}
	id := "resp_" + reply.id
	writeEvents(w,
		args{"type": "response.created", "response": args{"id": id}},
		args{"type": "response.output_item.done", "output_index": 0, "item": item},
		args{"type": "response.completed", "response": args{"id": id, "usage": args{"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}}})
}

// geminiContent is Google's generateContent API.
type geminiContent struct{}

func (geminiContent) read(path string, body []byte) (request, bool) {
	var in struct {
		Contents []struct {
			Role  string
			Parts []struct {
				Text             string
				FunctionResponse struct {
					ID       string
					Response struct{ Output, Error json.RawMessage }
				}
			}
		}
		Tools []struct {
			FunctionDeclarations []struct {
				Name                             string
				Parameters, ParametersJSONSchema schema
			}
		}
	}
	if !strings.HasSuffix(strings.ToLower(path), "generatecontent") || json.Unmarshal(body, &in) != nil {
		return request{}, false
	}
	r := request{stream: strings.Contains(path, ":stream"), results: map[string]string{}}
	for _, group := range in.Tools {
		for _, tool := range group.FunctionDeclarations {
			r.tools = append(r.tools, offer{tool.Name, append(tool.Parameters.names(), tool.ParametersJSONSchema.names()...)})
		}
	}
	for _, content := range in.Contents {
		for _, part := range content.Parts {
			if result := part.FunctionResponse; result.ID != "" {
				r.results[result.ID] = textOf(result.Response.Output) + textOf(result.Response.Error)
			} else if content.Role == "user" {
				r.texts = append(r.texts, part.Text)
			}
		}
	}
	return r, true
}

func (geminiContent) write(w http.ResponseWriter, r request, reply reply) {
	part := args{"text": reply.text}
	if c := reply.call; c != nil {
		part = args{"functionCall": args{"id": reply.id, "name": c.tool, "args": c.args}, "thoughtSignature": "bm9uZQ=="}
	}
	answer := args{
		"candidates":    []args{{"content": args{"role": "model", "parts": []args{part}}, "finishReason": "STOP"}},
		"usageMetadata": args{"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2},
	}
	if r.stream {
		writeEvents(w, answer)
	} else {
		writeJSON(w, answer)
	}
}
