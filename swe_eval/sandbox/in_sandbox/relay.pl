# The far end of the tunnel: passes connections to a loopback port on over stdin and stdout.
# tunnel.py describes the frames. It uses only modules that every Debian and Ubuntu image has.
use strict;
use IO::Select;
use IO::Socket::INET;

$0 = "swe-eval-relay";    # so that "pkill perl" leaves it alone
$SIG{PIPE} = "IGNORE";
binmode $_ for *STDIN, *STDOUT;
$| = 1;

sub send_frame { print pack("a N N/a*", @_) }

# Find the process at the other end of a connection, or give 0.
sub find_sender {
    my $port = sprintf "%04X", shift->peerport;
    my $link;
    for my $table ("tcp", "tcp6") {
        open my $rows, "<", "/proc/net/$table" or next;
        while (!$link and my @row = split " ", <$rows> // "") {
            $link = "socket:[$row[9]]" if $row[1] =~ /:$port$/ and $row[9];
        }
    }
    opendir my $processes, "/proc" or return 0;
    for my $pid (sort { $a <=> $b } grep { /^\d+$/ } readdir $processes) {
        opendir my $files, "/proc/$pid/fd" or next;
        return $pid if $link and grep { readlink("/proc/$pid/fd/$_") eq $link } readdir $files;
    }
    return 0;
}

my $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 128) or die;
my $readable = IO::Select->new($server, \*STDIN);
my (%clients, %numbers, $count);
my $pending = "";

sub hang_up {
    my $client = delete $clients{+shift} or return;
    delete $numbers{$client};
    $readable->remove($client);
    close $client;
}

send_frame("P", $server->sockport, "");
while (1) {
    for my $ready ($readable->can_read) {
        if ($ready == $server) {
            my $client = $server->accept or next;
            setsockopt $client, Socket::IPPROTO_TCP(), Socket::TCP_NODELAY(), 1;
            $clients{$numbers{$client} = ++$count} = $client;
            $readable->add($client);
            send_frame("O", $count, find_sender($client));
        } elsif ($ready == \*STDIN) {
            sysread STDIN, $pending, 1 << 16, length $pending or exit;
            while (length $pending >= 9 and length $pending >= 9 + unpack "x5 N", $pending) {
                my ($kind, $number, $data) = unpack "a N N/a*", $pending;
                substr $pending, 0, 9 + length $data, "";
                if    ($kind eq "C")      { hang_up($number) }
                elsif ($clients{$number}) { print { $clients{$number} } $data }
            }
        } elsif (my $number = $numbers{$ready}) {
            my $data;
            if (sysread $ready, $data, 1 << 16) { send_frame("D", $number, $data) }
            else                                { send_frame("C", $number, ""); hang_up($number) }
        }
    }
}
