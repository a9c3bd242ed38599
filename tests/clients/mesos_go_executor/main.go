// An executor on mesos-go, in protobuf. It finishes one task, and exits once that is acknowledged.
package main

import (
	"context"
	"log"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/executor"
	"github.com/mesos/mesos-go/api/v1/lib/executor/calls"
	"github.com/mesos/mesos-go/api/v1/lib/executor/config"
	"github.com/mesos/mesos-go/api/v1/lib/httpcli"
	"github.com/mesos/mesos-go/api/v1/lib/httpcli/httpexec"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	settings := must(config.FromEnv())
	client := httpcli.New(httpcli.Endpoint("http://" + settings.AgentEndpoint + "/api/v1/executor"))
	agent := calls.SenderWith(
		httpexec.NewSender(client.Send),
		calls.Framework(settings.FrameworkID),
		calls.Executor(settings.ExecutorID),
	)
	ctx := context.Background()
	events := must(agent.Send(ctx, calls.NonStreaming(calls.Subscribe(nil, nil))))
	for {
		var event executor.Event
		must(0, events.Decode(&event))
		switch event.GetType() {
		case executor.Event_LAUNCH:
			update := calls.Update(mesos.TaskStatus{
				TaskID: event.Launch.Task.TaskID,
				State:  mesos.TASK_FINISHED.Enum(),
				Source: mesos.SOURCE_EXECUTOR.Enum(),
				UUID:   []byte("sixteen bytes..."),
				Data:   event.Launch.Task.Data,
			})
			must(0, calls.SendNoData(ctx, agent, calls.NonStreaming(update)))
		case executor.Event_ACKNOWLEDGED:
			return
		}
	}
}
