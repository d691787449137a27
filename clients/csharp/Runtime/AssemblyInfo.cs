[assembly: System.Runtime.CompilerServices.InternalsVisibleTo("Relayd.Tests")]
