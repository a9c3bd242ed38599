import java.io.File;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.mesos.*;
import org.apache.mesos.Protos.*;
import org.apache.mesos.protobuf.ByteString;

/**
 * A framework on Mesos's own Java bindings, which prints each callback on a line.
 *
 * <p>Run it as {@code Probe executor}, or as {@code Probe MODE MASTER [PRINCIPAL SECRET]}.
 */
public final class Probe {
    private static final AtomicBoolean IN_CALLBACK = new AtomicBoolean();
    private static String mode;
    private static boolean hasLaunched;

    private Probe() {}

    public static void main(String[] arguments) {
        mode = arguments[0];
        if (mode.equals("executor")) {
            Executor executor = listener(Executor.class, Probe::execute);
            System.out.println("ended " + new MesosExecutorDriver(executor).run());
            return;
        }
        Scheduler scheduler = listener(Scheduler.class, Probe::schedule);
        FrameworkInfo framework = FrameworkInfo.newBuilder()
                .setName("probe").setUser("").setCheckpoint(true).setFailoverTimeout(600).build();
        boolean implicit = !mode.equals("explicit");
        MesosSchedulerDriver driver = arguments.length == 2
                ? new MesosSchedulerDriver(scheduler, framework, arguments[1], implicit)
                : new MesosSchedulerDriver(scheduler, framework, arguments[1], implicit,
                        Credential.newBuilder().setPrincipal(arguments[2]).setSecret(arguments[3]).build());
        MesosNativeLibrary.Version version = MesosNativeLibrary.version();
        System.out.println("version " + version.major + "." + version.minor + "." + version.patch);
        System.out.println("before " + driver.reviveOffers());
        System.out.println("ended " + driver.run());
    }

    private static <T> T listener(Class<T> kind, InvocationHandler handler) {
        return kind.cast(Proxy.newProxyInstance(kind.getClassLoader(), new Class<?>[] {kind},
                (proxy, method, arguments) -> {
                    if (IN_CALLBACK.getAndSet(true)) {
                        throw new AssertionError("two callbacks at once");
                    }
                    try {
                        return handler.invoke(proxy, method, arguments);
                    } finally {
                        IN_CALLBACK.set(false);
                    }
                }));
    }

    private static Object schedule(Object proxy, Method method, Object[] arguments) {
        SchedulerDriver driver = (SchedulerDriver) arguments[0];
        switch (method.getName()) {
            case "registered" -> System.out.println("registered " + ((FrameworkID) arguments[1]).getValue());
            case "resourceOffers" -> ((List<?>) arguments[1]).forEach(offer -> use(driver, (Offer) offer));
            case "statusUpdate" -> follow(driver, (TaskStatus) arguments[1]);
            case "frameworkMessage" -> {
                System.out.println("message " + new String((byte[]) arguments[3]));
                driver.killTask(TaskID.newBuilder().setValue("t").build());
            }
            case "error" -> System.out.println("error " + arguments[1]);
            default -> System.out.println(method.getName());
        }
        return null;
    }

    private static void use(SchedulerDriver driver, Offer offer) {
        if (hasLaunched || mode.equals("idle")) {
            driver.declineOffer(offer.getId());
            return;
        }
        hasLaunched = true;
        Resource cpus = Resource.newBuilder().setName("cpus").setType(Value.Type.SCALAR)
                .setScalar(Value.Scalar.newBuilder().setValue(mode.equals("greedy") ? 100 : 0.5)).build();
        TaskInfo.Builder task = TaskInfo.newBuilder().setName("t").setSlaveId(offer.getSlaveId())
                .setTaskId(TaskID.newBuilder().setValue("t")).addResources(cpus)
                .setCommand(CommandInfo.newBuilder().setValue("true"));
        switch (mode) {
            case "throws" -> throw new IllegalStateException("no thanks");
            case "null" -> driver.declineOffer(null);
            case "large" -> task.setData(ByteString.copyFrom(new byte[20 << 20]));
            case "own-executor" -> task.clearCommand().setData(ByteString.copyFromUtf8("ping"))
                    .setExecutor(executorInfo(cpus));
            default -> { }
        }
        driver.launchTasks(List.of(offer.getId()), List.of(task.build()));
    }

    private static ExecutorInfo executorInfo(Resource cpus) {
        String java = new File(System.getProperty("java.home"), "bin/java").getPath();
        CommandInfo.Builder command = CommandInfo.newBuilder().setShell(false).setValue(java)
                .addAllArguments(List.of(java, "-cp", System.getProperty("java.class.path"), "Probe", "executor"));
        return ExecutorInfo.newBuilder().setExecutorId(ExecutorID.newBuilder().setValue("e"))
                .setCommand(command).addResources(cpus).build();
    }

    private static void follow(SchedulerDriver driver, TaskStatus status) {
        System.out.println(("update " + status.getState() + " " + status.getData().toStringUtf8()).trim());
        if (!status.hasSlaveId()) {
            throw new AssertionError("a status has no agent");
        }
        if (mode.equals("explicit")) {
            driver.acknowledgeStatusUpdate(status);
        }
        if (status.getData().toStringUtf8().equals("meanwhile")) {
            driver.sendFrameworkMessage(status.getExecutorId(), status.getSlaveId(), "echo".getBytes());
        }
        switch (status.getState()) {
            case TASK_STAGING, TASK_STARTING, TASK_RUNNING -> { }
            default -> driver.stop();
        }
    }

    /** Reports while its agent is away, echoes messages, and runs its task until that is killed. */
    private static Object execute(Object proxy, Method method, Object[] arguments) {
        ExecutorDriver driver = (ExecutorDriver) arguments[0];
        TaskStatus.Builder status = TaskStatus.newBuilder().setTaskId(TaskID.newBuilder().setValue("t"));
        switch (method.getName()) {
            case "launchTask" -> driver.sendStatusUpdate(
                    status.setState(TaskState.TASK_RUNNING).setData(((TaskInfo) arguments[1]).getData()).build());
            case "disconnected" -> driver.sendStatusUpdate(
                    status.setState(TaskState.TASK_RUNNING).setData(ByteString.copyFromUtf8("meanwhile")).build());
            case "frameworkMessage" -> driver.sendFrameworkMessage((byte[]) arguments[1]);
            case "killTask" -> {
                driver.sendStatusUpdate(status.setState(TaskState.TASK_KILLED).build());
                driver.stop();
            }
            default -> { }
        }
        return null;
    }
}
