"""An executor on the stock pymesos driver. A task runs until it is killed or a message names it."""

from pymesos import Executor, MesosExecutorDriver, decode_data


class Obedient(Executor):
    def launchTask(self, driver, task):
        with open("launched", "a") as launched:
            print(task["task_id"]["value"], file=launched)
        status = {"task_id": task["task_id"], "state": "TASK_RUNNING", "data": task.get("data")}
        driver.sendStatusUpdate(status)

    def launchTaskGroup(self, driver, tasks):
        for task in tasks:
            self.launchTask(driver, task)

    def killTask(self, driver, task_id):
        driver.sendStatusUpdate({"task_id": task_id, "state": "TASK_KILLED"})

    def frameworkMessage(self, driver, message):
        task_id = {"value": decode_data(message).decode()}
        driver.sendStatusUpdate({"task_id": task_id, "state": "TASK_FINISHED"})
        driver.sendFrameworkMessage(message)

    def shutdown(self, driver):
        print("asked to shut down", flush=True)


if __name__ == "__main__":
    MesosExecutorDriver(Obedient()).run()
