library ieee;
use ieee.std_logic_1164.all;
use ieee.numeric_std.all;

package negate_pkg is
  type bytes is array (natural range <>) of signed(7 downto 0);
end package;

library ieee;
use ieee.std_logic_1164.all;
use ieee.numeric_std.all;
use work.negate_pkg.all;

-- Bug 1 does not saturate, 2 has no reset, and 3 fails an assertion.
entity negate is
  generic (Width : positive := 8; Bug : natural);
  port (
    clk, rst_n, in_valid : in std_logic;
    enable    : in  std_logic_vector(1 downto 0);
    in_data   : in  bytes(0 to 0);
    out_valid : out std_logic;
    out_data  : out std_logic_vector(0 to Width - 1)
  );
end entity;

architecture rtl of negate is
begin
  process (clk) is
  begin
    if rising_edge(clk) then
      out_data <= x"7f" when in_data(0) = -128 and Bug /= 1 else std_logic_vector(-in_data(0));
      if rst_n = '1' then
        out_valid <= in_valid and enable(1);
        assert Bug /= 3 or in_valid = '0' report "no beats, please" severity error;
      elsif Bug /= 2 then
        out_valid <= '0';
      end if;
    end if;
  end process;
end architecture;
