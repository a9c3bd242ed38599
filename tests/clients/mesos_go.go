// Runs one task through mesos-go, in protobuf, and prints what the scheduler and operator APIs say.
//
// usage: mesos_go HOST:PORT
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/user"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/httpcli"
	"github.com/mesos/mesos-go/api/v1/lib/httpcli/httpmaster"
	"github.com/mesos/mesos-go/api/v1/lib/httpcli/httpsched"
	"github.com/mesos/mesos-go/api/v1/lib/master"
	mastercalls "github.com/mesos/mesos-go/api/v1/lib/master/calls"
	"github.com/mesos/mesos-go/api/v1/lib/resources"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler/calls"
)

var ctx = context.Background()

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	api := "http://" + os.Args[1] + "/api/v1"
	runTask(api + "/scheduler")
	printEndedTasks(api)
}

func runTask(endpoint string) {
	me, err := user.Current()
	check(err)
	caller := httpsched.NewCaller(httpcli.New(httpcli.Endpoint(endpoint)))
	events, err := caller.Call(ctx, calls.Subscribe(&mesos.FrameworkInfo{User: me.Username, Name: "go"}))
	check(err)
	defer events.Close()

	var framework scheduler.CallOpt
	send := func(call *scheduler.Call) { check(calls.CallNoData(ctx, caller, call.With(framework))) }
	for launched := false; ; {
		var event scheduler.Event
		check(events.Decode(&event))
		switch event.GetType() {
		case scheduler.Event_SUBSCRIBED:
			framework = calls.Framework(event.Subscribed.FrameworkID.Value)
		case scheduler.Event_OFFERS:
			if !launched {
				launched = true
				send(launch(event.Offers.Offers[0]))
			}
		case scheduler.Event_UPDATE:
			status := event.Update.Status
			fmt.Println("scheduler:", status.GetState())
			if len(status.UUID) == 0 {
				log.Fatal("the master refused the task: ", status.GetMessage())
			}
			send(calls.Acknowledge(status.AgentID.Value, status.TaskID.Value, status.UUID))
			if state := status.GetState(); state != mesos.TASK_STARTING && state != mesos.TASK_RUNNING {
				send(&scheduler.Call{Type: scheduler.Call_TEARDOWN})
				return
			}
		case scheduler.Event_ERROR:
			log.Fatal(event.Error.Message)
		}
	}
}

func launch(offer mesos.Offer) *scheduler.Call {
	command := "true"
	task := mesos.TaskInfo{
		Name:      "only",
		TaskID:    mesos.TaskID{Value: "only"},
		AgentID:   offer.AgentID,
		Resources: []mesos.Resource{resources.NewCPUs(0.5).Resource, resources.NewMemory(32).Resource},
		Command:   &mesos.CommandInfo{Value: &command},
	}
	return calls.Accept(calls.OfferOperations{calls.OpLaunch(task)}.WithOffers(offer.ID))
}

func printEndedTasks(endpoint string) {
	sender := httpmaster.NewSender(httpcli.New(httpcli.Endpoint(endpoint)).Send)
	reply, err := sender.Send(ctx, mastercalls.NonStreaming(mastercalls.GetState()))
	check(err)
	defer reply.Close()
	var response master.Response
	check(reply.Decode(&response))
	for _, task := range response.GetState.GetTasks.CompletedTasks {
		fmt.Println("operator:", task.Name, task.GetState())
	}
}
