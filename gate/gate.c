// The gate holds a prestarted pod until Rota releases it. It is a static program, so it runs in any image.
//
//   rota-gate install FILE                            copies this program to FILE
//   rota-gate pass                                    exits at once, which makes the node pull a container's image
//   rota-gate wait DIR HOST PORT PATH [COMMAND...]    waits for the release, and then executes COMMAND or exits
//
// The release arrives in two ways, and the first one counts: as the answer to an HTTP request, or in the file
// DIR/release, which the kubelet fills from an annotation. An empty HOST means that only the file is used.
//
// A release has a line NAME=value for each variable to set, and then the line "released TIME".

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

enum {
    TEXT_BYTES = 16384,
    READ_FILE_EVERY_MS = 100,
    // A standby answers 503, and the next connection may reach the leader.
    RETRY_AFTER_STANDBY_MS = 200,
    RETRY_AFTER_FAILURE_MS = 1000,
    CONNECT_SECONDS = 3,
    // The leader answers within 25 seconds, even if it has no release yet.
    ANSWER_SECONDS = 30,
    // A container runtime gives this exit code to a container whose command it cannot execute.
    EXIT_CANNOT_RUN = 128,
};

static const char LAST_LINE[] = "released ";

static const char *directory, *host, *port, *path;
static char answer[TEXT_BYTES];
// The thread that asks Rota sends the address of the release through this pipe.
static int release_pipe[2];

static _Noreturn void fail(const char *action, const char *subject) {
    fprintf(stderr, "rota-gate: cannot %s %s: %s\n", action, subject, strerror(errno));
    _exit(EXIT_CANNOT_RUN);
}

static void install(const char *target) {
    unlink(target);
    int source = open("/proc/self/exe", O_RDONLY), copy = open(target, O_WRONLY | O_CREAT | O_EXCL, 0700);
    if (source < 0 || copy < 0) fail("create", target);
    ssize_t sent;
    do sent = sendfile(copy, source, NULL, INT_MAX);
    while (sent > 0);
    if (sent < 0 || fchmod(copy, 0555) || close(copy)) fail("write", target);
}

// Reads until the end, an error or a full buffer, and closes the descriptor.
static void read_text(int descriptor, char text[TEXT_BYTES]) {
    size_t length = 0;
    for (ssize_t count; (count = read(descriptor, text + length, TEXT_BYTES - 1 - length)) > 0;) length += count;
    text[length] = '\0';
    close(descriptor);
}

// A file that cannot be read counts as empty.
static void read_file(const char *name, char text[TEXT_BYTES]) {
    char file[PATH_MAX];
    snprintf(file, sizeof file, "%s/%s", directory, name);
    read_text(open(file, O_RDONLY | O_CLOEXEC), text);
}

// Text that was cut short lacks the last line, or the end of that line.
static bool is_release(const char *text) {
    size_t length = strlen(text);
    if (!length || text[length - 1] != '\n') return false;
    const char *line_break = memrchr(text, '\n', length - 1);
    return !strncmp(line_break ? line_break + 1 : text, LAST_LINE, strlen(LAST_LINE));
}

static int connect_to_rota(void) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *addresses;
    if (getaddrinfo(host, port, &hints, &addresses)) return -1;
    int connection = -1;
    for (struct addrinfo *address = addresses; address && connection < 0; address = address->ai_next) {
        connection = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){CONNECT_SECONDS, 0}, sizeof(struct timeval));
        setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ANSWER_SECONDS, 0}, sizeof(struct timeval));
        if (connect(connection, address->ai_addr, address->ai_addrlen)) {
            close(connection);
            connection = -1;
        }
    }
    freeaddrinfo(addresses);
    return connection;
}

// Sends one request, and returns the HTTP status of the answer, or 0 if there is none.
static int ask_once(void) {
    static char token[TEXT_BYTES], request[2 * TEXT_BYTES];
    int connection = connect_to_rota(), status = 0;
    if (connection < 0) return 0;
    read_file("token", token);
    bool is_ipv6 = strchr(host, ':');
    // Under HTTP/1.0 the server sends the body as it is, and then closes the connection.
    snprintf(request, sizeof request, "GET %s HTTP/1.0\r\nHost: %s%s%s:%s\r\nAuthorization: Bearer %s\r\n\r\n", path,
             is_ipv6 ? "[" : "", host, is_ipv6 ? "]" : "", port, token);
    send(connection, request, strlen(request), MSG_NOSIGNAL);
    read_text(connection, answer);
    sscanf(answer, "HTTP/1.%*d %3d", &status);
    return status;
}

// This has a thread of its own, because looking up a name can block for many seconds.
static void *ask_until_released(void *unused) {
    for (;;) {
        int status = ask_once();
        char *end_of_headers = status == 200 ? strstr(answer, "\r\n\r\n") : NULL;
        char *body = end_of_headers ? end_of_headers + 4 : NULL;
        if (body && is_release(body)) {
            write(release_pipe[1], &body, sizeof body);
            return unused;
        }
        if (status != 204) poll(NULL, 0, status == 503 ? RETRY_AFTER_STANDBY_MS : RETRY_AFTER_FAILURE_MS);
    }
}

static char *wait_for_release(void) {
    static char file_text[TEXT_BYTES];
    pthread_t thread;
    if (pipe2(release_pipe, O_CLOEXEC)) fail("create", "a pipe");
    // If the thread cannot start, the file still brings the release.
    if (*host) pthread_create(&thread, NULL, ask_until_released, NULL);
    for (;;) {
        read_file("release", file_text);
        if (is_release(file_text)) return file_text;
        char *body;
        struct pollfd from_thread = {.fd = release_pipe[0], .events = POLLIN};
        if (poll(&from_thread, 1, READ_FILE_EVERY_MS) > 0 && read(release_pipe[0], &body, sizeof body) > 0) return body;
    }
}

static void set_variables(char *release) {
    for (char *line; (line = strsep(&release, "\n"));)
        if (!strncmp(line, "ROTA_", 5) && strchr(line, '=') && putenv(line)) fail("set", line);
}

static void exit_on_signal(int number) { _exit(128 + number); }

int main(int count, char **arguments) {
    if (count == 2 && !strcmp(arguments[1], "pass")) return 0;
    if (count == 3 && !strcmp(arguments[1], "install")) {
        install(arguments[2]);
        return 0;
    }
    if (count < 6 || strcmp(arguments[1], "wait")) {
        fputs("usage: rota-gate install FILE | pass | wait DIR HOST PORT PATH [COMMAND...]\n", stderr);
        return 2;
    }
    directory = arguments[2], host = arguments[3], port = arguments[4], path = arguments[5];
    char **command = arguments + 6;

    // The first process of a container ignores the signals for which it has no handler. exec removes this handler,
    // ends the other thread and closes the descriptors, so the command starts as it would have without the gate.
    signal(SIGTERM, exit_on_signal);
    set_variables(wait_for_release());
    if (!*command) _exit(0);
    execvp(*command, command);
    fail("execute", *command);
}
